"""What materializing a partition means when nobody says: the same as last time."""

from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.plan import RunRequest
from uaef_pipeline.project import Project
from uaef_pipeline.stages.plan import check_request, load_plan


def _key(agent_version: str, dataset: str) -> str:
    return f"requests/{agent_version}/{dataset}.json"


def remember_request(project: Project, plan_digest: str) -> None:
    request = load_plan(project, plan_digest)[1].request
    if not request.from_run:
        project.store.documents.put(_key(request.agent_version, request.dataset), request)


def standing_request(project: Project, agent_version: str, dataset: str) -> RunRequest:
    """The partition's last published request, else its folder in the landing zone."""
    landed = RunRequest(agent_version=agent_version, dataset=dataset)
    check_request(landed)
    if last := project.store.documents.get(_key(agent_version, dataset), RunRequest):
        return last
    if not (project.landing_zone / agent_version / dataset).is_dir():
        raise UserError(
            f"{agent_version} has no traces for {dataset}. "
            f"Put them in traces/{agent_version}/{dataset}/, or use `uaef run`."
        )
    return landed
