"""The frame of every widget, and short names for the controls. All are in ipywidgets 7.7 and 8, so in Colab too."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import ipywidgets as w

from evalkit.core.errors import EvalkitError, EvalkitWarning
from evalkit.display import CSS, html_card, html_text

_SHEET = (files("evalkit.widgets") / "widgets.css").read_text(encoding="utf-8")


class View(w.VBox):  # type: ignore[misc]
    """A widget that also shows as plain HTML where there is no kernel, as on GitHub."""

    # ipywidgets 7 displays through this hook, which has no room for HTML. Without it IPython asks for the bundle.
    _ipython_display_ = None

    def __init__(self, title: str) -> None:
        super().__init__(_dom_classes=["ek", "ek-view", "tex2jax_ignore", "mathjax_ignore"])
        self._title = title
        self._heading, self._alert = w.HTML(), w.HTML(_dom_classes=["ek-hidden"])

    def to_html(self) -> str:
        """What the widget shows now, as self-contained HTML with no script."""
        body = f'<style>{_SHEET}</style><div style="flex: 1; min-width: 0; max-width: 1100px">{self._static()}</div>'
        return html_card(body, title=self._title, note=self._note())

    def _static(self) -> str:
        raise NotImplementedError

    def _note(self) -> str:
        """One line of text under the title."""
        raise NotImplementedError

    def _lay_out(self, *children: w.Widget) -> None:
        sheet = w.HTML(f"<style>{CSS}{_SHEET}</style>", _dom_classes=["ek-hidden"])
        self.children = [sheet, self._heading, self._alert, *children]

    def _retitle(self) -> None:
        self._heading.value = f'<div class="ek-title">{html_text(self._title)}</div>{muted(self._note(), "div")}'

    def _guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """A callback that shows what went wrong, which Jupyter would only write to a log that nobody has open."""

        def callback(*_: Any) -> None:
            show(self._alert, False)
            self._alert.value = ""
            try:
                action()
            except Exception as error:
                said = error if isinstance(error, EvalkitError) else f"{type(error).__name__}: {error}"
                self._alert.value = f'<div role="alert">{error_html(said)}</div>'
                show(self._alert, True)

        return callback

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": view, "text/html": self.to_html(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"{self._title}: {self._note()}"


def button(text: str, action: Callable[[], object], *classes: str, tooltip: str = "") -> w.Button:
    made = w.Button(description=text, tooltip=tooltip, _dom_classes=list(classes))
    made.on_click(lambda _: action())
    return made


def watched(control: w.Widget, action: Callable[[], object]) -> Any:
    """The control, which now calls `action` when its value changes."""
    control.observe(lambda _: action(), "value")
    return control


def bar(*children: w.Widget) -> w.HBox:
    return w.HBox(children, _dom_classes=["ek-bar"])


def stack(children: Sequence[w.Widget]) -> w.VBox:
    return w.VBox(children, _dom_classes=["ek-stack"])


def flag(widget: w.Widget, name: str, on: bool) -> None:
    (widget.add_class if on else widget.remove_class)(name)


def show(widget: w.Widget, visible: bool) -> None:
    flag(widget, "ek-hidden", not visible)


def muted(text: object, tag: str = "span") -> str:
    return f'<{tag} class="ek-muted">{html_text(text)}</{tag}>'


def name_html(name: object) -> str:
    """A name for a narrow place, which wraps after an underscore rather than within a word."""
    return html_text(name, 60).replace("_", "_<wbr>")


def error_html(error: object) -> str:
    return f'<div class="ek-alert ek-text">{html_text(error)}</div>'


def quiet() -> warnings.catch_warnings[None]:
    """A context for statistics, in which one that is undefined needs no warning, because it shows as a dash."""
    return warnings.catch_warnings(action="ignore", category=EvalkitWarning)
