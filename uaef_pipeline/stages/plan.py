"""raw_traces: fixes a run's inputs and settings. It notes where the files are, and copies nothing."""

from pathlib import Path

from uaef_pipeline.adapters import describe_file, find_sources
from uaef_pipeline.datasets import EXTENSIONS
from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.names import checked_name, fitted_name
from uaef_pipeline.model.plan import Plan, RunRequest
from uaef_pipeline.model.run import AgentDescription, SourceFile
from uaef_pipeline.privacy import Scrubber, prepare_scrubbing
from uaef_pipeline.project import Project
from uaef_pipeline.stages.git import project_revision, resolve_commit
from uaef_pipeline.yaml_files import read_yaml


def name_dataset(dataset: str | Path | None) -> tuple[str, str | None]:
    """The name and path that `--dataset` means: a file is named by its stem, and a name need not have a file."""
    if dataset is None:
        return "default", None
    path = Path(dataset)
    if isinstance(dataset, str) and path.name == dataset and path.suffix.lower() not in EXTENSIONS:
        return checked_name(dataset, "a dataset"), None
    if not path.is_file():
        raise UserError(f"The dataset {dataset} does not exist. Give a {', '.join(EXTENSIONS)} file, or a plain name.")
    return fitted_name(path.stem), str(path.absolute())


def dataset_file(project: Project, name: str) -> Path | None:
    """The file in `datasets/` that has this name, if any."""
    found = [
        path
        for path in sorted((project.root / "datasets").glob("*"))
        if path.suffix.lower() in EXTENSIONS and path.name[0] not in ".~" and fitted_name(path.stem) == name
    ]
    if len(found) > 1:
        raise UserError(f"datasets/ has both {found[0].name} and {found[1].name}. Remove one, or give its path.")
    return found[0] if found else None


def check_request(request: RunRequest) -> None:
    checked_name(request.agent_version, "an agent version")
    checked_name(request.dataset, "a dataset")
    if request.experiment is not None:
        checked_name(request.experiment, "an experiment")


def make_plan(project: Project, request: RunRequest) -> Plan:
    check_request(request)
    settings = project.settings.choosing(request.metrics, request.preset)
    settings = settings.model_copy(update={"format": request.format or settings.format})
    project = Project(project.root, settings)
    project.scrub_key  # A wrong or missing key stops the run before any work.  # noqa: B018
    if request.baseline:
        request = request.model_copy(update={"baseline": project.store.runs.get(request.baseline).run_id})
    dataset = Path(request.dataset_path) if request.dataset_path else dataset_file(project, request.dataset)
    dataset_source = describe_file(dataset, project) if dataset else None
    commit, dirty = project_revision(project.root)
    if request.from_run:
        earlier = project.store.runs.get(request.from_run)
        sources, agent, experiment = earlier.traces.sources, earlier.agent, earlier.experiment
    else:
        paths = [*request.paths] or [str(project.landing_zone / request.agent_version / request.dataset)]
        sources, agent, experiment = _sources(project, paths), _agent(project, request, paths), request.dataset
    return Plan(
        request=request,
        experiment=request.experiment or experiment,
        settings=settings,
        sources=sources,
        dataset=dataset_source,
        agent=agent,
        project_commit=commit,
        project_dirty=dirty,
    )


def _sources(project: Project, paths: list[str]) -> list[SourceFile]:
    sources = find_sources(paths, project)
    if not sources:
        raise UserError(f"There are no trace files in {', '.join(paths)}.")
    return sources


def _agent(project: Project, request: RunRequest, paths: list[str]) -> AgentDescription:
    beside_traces = (path for folder in paths if (path := Path(folder) / "run.yaml").is_file())
    design = Path(request.design) if request.design else next(beside_traces, None)
    agent = read_yaml(design, AgentDescription) if design else AgentDescription()
    revision = request.commit or agent.git_commit
    if free_text := agent.model_dump(include={"tools", "system_prompt", "parameters"}, exclude_none=True):
        prepare_scrubbing(project)
        scrubber = Scrubber(project, project.scrub_key)
        agent = agent.model_copy(update={name: scrubber.value(value) for name, value in free_text.items()})
    return agent.model_copy(update={"git_commit": resolve_commit(project.root, revision) if revision else None})


def load_plan(project: Project, digest: str) -> tuple[Project, Plan]:
    """The plan, and the project under the settings that it froze."""
    plan = project.store.documents.manifest(digest, Plan)
    return Project(project.root, plan.settings), plan
