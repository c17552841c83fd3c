"""The Divergence tab. TensorBoard imports this at every start, so it imports little until it is opened."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorboard.backend import http_util
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug.wrappers import Request

from td_deep.core.errors import InputError
from td_deep.views.tensorboard.discovery import results_folders, roots

if TYPE_CHECKING:
    from td_deep.views.tensorboard.answers import Answers

_TYPES = {".js": "text/javascript", ".css": "text/css"}
_WEB = Path(__file__).with_name("web")


class DivergencePlugin(TBPlugin):
    plugin_name = "td_deep"

    def __init__(self, context: TBContext) -> None:
        self._roots = roots(context.logdir, getattr(context.flags, "logdir_spec", None))
        self._folders: dict[str, Path] = {}
        self._answers: dict[Path, Answers] = {}
        self._lock = threading.Lock()

    def is_active(self) -> bool:
        return any(results_folders(self._roots))

    def frontend_metadata(self) -> FrontendMetadata:
        return FrontendMetadata(es_module_path="/tab.js", tab_name="Divergence", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Any]:
        return {
            **{f"/{path.name}": _file(path) for path in _WEB.iterdir() if path.suffix in _TYPES},
            "/folders": _json(lambda query: list(self._look_again())),
            "/grid": self._about_a_folder(lambda answers, *_: answers.grid()),
            "/branches": self._about_a_folder(lambda answers, *_: answers.branches()),
            "/condition": self._about_a_folder(lambda answers, name, twin: answers.condition(name, twin)),
            "/run": self._about_a_folder(lambda answers, name, twin: answers.run(name, twin)),
        }

    def _look_again(self) -> dict[str, Path]:
        self._folders = dict(results_folders(self._roots))
        return self._folders

    def _about_a_folder(self, ask: Callable[["Answers", str, str], Any]) -> Any:
        def answer(query: dict[str, str]) -> Any:
            from td_deep.views.tensorboard.answers import Answers

            name = query.get("folder", "")
            if (path := self._folders.get(name) or self._look_again().get(name)) is None:
                raise InputError("There is no such results folder here.")
            with self._lock:
                return ask(
                    self._answers.setdefault(path, Answers(path)), query.get("id", ""), query.get("twin", "")
                )

        return _json(answer)


def _json(answer: Callable[[dict[str, str]], Any]) -> Any:
    @Request.application
    def serve(request: Request) -> Any:
        try:
            return http_util.Respond(request, answer(request.args.to_dict()), "application/json")
        except InputError as error:
            return http_util.Respond(request, str(error), "text/plain", code=400)

    return serve


def _file(path: Path) -> Any:
    @Request.application
    def serve(request: Request) -> Any:
        return http_util.Respond(request, path.read_bytes(), _TYPES[path.suffix])

    return serve
