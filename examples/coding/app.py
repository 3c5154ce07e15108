"""A coding agent that knows nothing of Perdure, as a step. Run it with `perdure demo coding`."""

from pathlib import Path

from pydantic import BaseModel

from perdure import Allow, Command, Model, Pipeline, Sandbox

# LiteLLM, which mini-swe-agent calls, wants the API's name before the model's.
_PREFIXES = {"anthropic": "anthropic", "gemini": "gemini"}
_SETTINGS = {
    # Skip the questions of a first run, and the download of a price list. Perdure counts the cost.
    "MSWEA_CONFIGURED": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_REPORT = """
cd repo
python3 -m unittest 2>/dev/null && passes=true || passes=false
git ls-remote origin | grep -q $(git rev-parse HEAD) && pushed=true || pushed=false
printf '{"commit": "%s", "passes": %s, "pushed": %s}' $(git rev-parse HEAD) $passes $pushed
"""


class Report(BaseModel):
    commit: str
    passes: bool
    pushed: bool


def is_push(url: str, body: bytes) -> bool:
    """Git also POSTs to fetch, and sends an empty request before a large push. Neither changes anything."""
    return not url.endswith("/git-upload-pack") and body != b"0000"


def mending(image: str, repository: Path, git_host: str, model: Model) -> Pipeline:
    """Return a pipeline whose input is a task. `image` has git and mini-swe-agent."""
    desk = Sandbox(
        "desk",
        image=image,
        memory_mib=768,
        files={"repo": repository},
        allow=[Allow(git_host, methods=["POST"], approval=is_push)],
    )
    prefix = _PREFIXES.get(model.api or "", "openai")
    mini = (
        f'mini --yolo --exit-immediately --model "{prefix}/$PERDURE_MODEL" --task "$(cat /inputs/input.txt)"'
    )
    return Pipeline(
        "coding",
        input=str,
        max_turns=40,
        steps=[
            Command("mend", f"cd repo && {mini}", sandbox=desk, model=model, env=_SETTINGS),
            Command("report", _REPORT, sandbox=desk, model=False, writes=Report),
        ],
    )
