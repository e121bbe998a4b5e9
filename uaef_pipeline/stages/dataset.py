"""dataset_cases: reads and scrubs the dataset, apart from the traces and with the same digests."""

from pathlib import Path

from uaef_pipeline.adapters import describe_file
from uaef_pipeline.datasets import READER_VERSION, read_cases
from uaef_pipeline.metrics.facts import FactFinder
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.hashing import content_hash
from uaef_pipeline.model.run import CaseSet, Shard
from uaef_pipeline.privacy import Scrubber, prepare_scrubbing
from uaef_pipeline.project import Project
from uaef_pipeline.stages.ingest import stage_identity
from uaef_pipeline.stages.manifests import CasesManifest
from uaef_pipeline.stages.plan import load_plan
from uaef_pipeline.store.tables import case_table


def ingest_dataset(project: Project, plan_digest: str) -> CasesManifest:
    project, plan = load_plan(project, plan_digest)
    store, source, request = project.store, plan.dataset, plan.request
    if source is None:
        return CasesManifest(plan=plan_digest, cases=None)
    key = f"cache/cases/{content_hash(stage_identity(project), READER_VERSION, source.sha256, request.columns)}.json"
    shard = store.documents.get(key, Shard)
    if shard is None or not store.shards.exists(shard):
        cases = read_cases(Path(source.location), request.columns, name=source.path)
        if describe_file(Path(source.location), project).sha256 != source.sha256:
            raise UserError(f"{source.path} changed after the run was planned. Run again from the start.")
        prepare_scrubbing(project)
        facts, scrubber = FactFinder(project.scrub_key), Scrubber(project, project.scrub_key)
        for case in cases:
            facts.add_to_case(case)
        erased = store.tombstones.erased()
        table = case_table(case for case in map(scrubber.case, cases) if case not in erased)
        if leftovers := sum(scrubber.leftovers(body.encode()) for body in table["body"].to_pylist()):
            return CasesManifest(plan=plan_digest, cases=None, leftovers=leftovers)
        shard = store.shards.write(table)
        store.documents.put(key, shard)
    return CasesManifest(plan=plan_digest, cases=CaseSet(source=source, shard=shard))
