"""The Divergence tab. TensorBoard imports this at every start, so it imports little until it is opened."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorboard.backend import http_util
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug.wrappers import Request

from td_deep.core.errors import InputError

if TYPE_CHECKING:
    from td_deep.results.tensorboard.answers import Answers

MARKER = "td_deep.json"
_FILES = {"tab.js": "text/javascript", "chart.js": "text/javascript", "tab.css": "text/css"}


class DivergencePlugin(TBPlugin):
    plugin_name = "td_deep"

    def __init__(self, context: TBContext) -> None:
        self._logdir = Path(context.logdir).expanduser().absolute() if context.logdir else None
        self._answers: dict[Path, Answers] = {}
        self._lock = threading.Lock()

    def is_active(self) -> bool:
        return bool(self._folders())

    def frontend_metadata(self) -> FrontendMetadata:
        return FrontendMetadata(es_module_path="/tab.js", tab_name="Divergence", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Any]:
        return {
            **{f"/{name}": _file(name) for name in _FILES},
            "/folders": _json(lambda query: list(self._folders())),
            "/grid": self._about_a_folder(lambda answers, query: answers.grid()),
            "/condition": self._about_a_folder(lambda answers, query: answers.condition(query.get("id", ""))),
            "/run": self._about_a_folder(lambda answers, query: answers.run(query.get("id", ""))),
        }

    def _folders(self) -> dict[str, Path]:
        """The results folder that the log directory is or belongs to; else those in it, two deep."""
        if self._logdir is None:
            return {}
        own = self._logdir.parent if self._logdir.name == "tensorboard" else self._logdir
        if (own / MARKER).is_file():
            return {own.name: own}
        found = sorted(
            path.parent for depth in ("*", "*/*") for path in self._logdir.glob(f"{depth}/{MARKER}")
        )
        return {path.relative_to(self._logdir).as_posix(): path for path in found}

    def _about_a_folder(self, ask: Callable[["Answers", dict[str, str]], Any]) -> Any:
        def answer(query: dict[str, str]) -> Any:
            from td_deep.results.tensorboard.answers import Answers

            if (path := self._folders().get(query.get("folder", ""))) is None:
                raise InputError("There is no such results folder here.")
            with self._lock:
                return ask(self._answers.setdefault(path, Answers(path)), query)

        return _json(answer)


def _json(answer: Callable[[dict[str, str]], Any]) -> Any:
    @Request.application
    def serve(request: Request) -> Any:
        try:
            return http_util.Respond(request, answer(request.args.to_dict()), "application/json")
        except InputError as error:
            return http_util.Respond(request, str(error), "text/plain", code=400)

    return serve


def _file(name: str) -> Any:
    @Request.application
    def serve(request: Request) -> Any:
        return http_util.Respond(request, Path(__file__).with_name(name).read_bytes(), _FILES[name])

    return serve
