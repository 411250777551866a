"""Options that several commands share, declared once."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Argument, Option

import neurosite as ns
from neurosite.cli.flags import convert_keywords_to_flags
from neurosite.io.options import OPTION_SPECS, OptionGroup
from neurosite.support.errors import NeurositeError

OptionalStr = str | None
OptionalStrList = list[str] | None
Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="A directory of scans, or one for each view."),
]
OutputDirectory = Annotated[Path, Option(metavar="DIR", help="The directory of results.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip report.html.")]
Networks = Annotated[
    list[Path] | None,
    Option(metavar="IMAGE_OR_TABLE", help="Each region's network; one, or one for each DATA."),
]
OptionalData = Annotated[
    list[Path] | None,
    Argument(
        metavar="[DATA]...", help="A directory of scans for each view; optional with --features."
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out holds.")]
Seed = Annotated[int, Option(help="Seed of the folds and of training.")]
Adapt = Annotated[
    OptionalStr, Option(metavar="unlabelled|controls", help="Adapt to each new site.")
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", help="The decision threshold; by default, the prevalence."),
]
LITERAL_VALUES = {"none": None, "true": True, "false": False}


def make_option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


class DeclaredOptionGroup:
    """The base of the option groups whose flags come from the fields of `ReadOptions`."""

    def to_keywords(self) -> dict[str, Any]:
        """Return the options that the command line sets, as Python keywords."""
        keywords = {}
        for name, value in vars(self).items():
            if value is not None and value is not False and value != []:
                if OPTION_SPECS[name].flag_type is dict:
                    value = parse_assignments(value, convert_keywords_to_flags(f"`{name}`"))
                keywords[name] = tuple(value) if isinstance(value, list) else value
        return keywords


def make_option_group(*groups: OptionGroup) -> Any:
    """Return a dataclass with a Typer option for each read option in `groups`."""
    flags = []
    for name, spec in OPTION_SPECS.items():
        if spec.group in groups and spec.flag_type is not None:
            flag_type = list[str] if spec.flag_type is dict else spec.flag_type
            help_text = convert_keywords_to_flags(spec.summary)
            if spec.is_per_view:
                help_text += " Give one, or one for each DATA."
            elif get_origin(flag_type) is list:
                help_text += " Repeatable."
            metavar = None if flag_type is bool else "|".join(spec.choices) or spec.metavar
            option = Option(convert_keywords_to_flags(f"`{name}`"), metavar=metavar, help=help_text)
            default = False if flag_type is bool else None
            flags.append((name, Annotated[flag_type | None, option], default))
    return make_dataclass("Flags", flags, bases=(DeclaredOptionGroup,), frozen=True)


class ReadOptionGroup(make_option_group("cohort", "files")):  # type: ignore[misc]
    """The flags that say how scans and tables are read."""


class ViewOptionGroup(make_option_group("views")):  # type: ignore[misc]
    """The flags that add views and predictors to a model's inputs."""


class FilterOptionGroup(make_option_group("filters")):  # type: ignore[misc]
    """The flags that exclude participants and sessions."""


@dataclass(frozen=True)
class ModelOptionGroup:
    model: Annotated[
        OptionalStrList, make_option("NAME", "log-ridge by default; see `neurosite models`.")
    ] = None
    set: Annotated[
        OptionalStrList, make_option("NAME=VALUE", "A setting, for each model that has it.")
    ] = None
    tune: Annotated[
        OptionalStrList, make_option("NAME=V1,V2", "Choose a setting on inner folds.")
    ] = None
    harmonize: Annotated[
        OptionalStr, make_option("combat", "Harmonise sites inside each fold.")
    ] = None

    @property
    def model_names(self) -> list[str]:
        return self.model or ["log-ridge"]

    def to_keywords(self) -> dict[str, Any]:
        settings, grids = (
            parse_assignments(self.set, "--set"),
            parse_assignments(self.tune, "--tune"),
        )
        return {
            "settings": {
                name.replace("-", "_"): parse_literal(text) for name, text in settings.items()
            },
            "tune": {
                name.replace("-", "_"): [parse_literal(text) for text in texts.split(",")]
                for name, texts in grids.items()
            },
            "harmonize": self.harmonize,
        }


@dataclass(frozen=True)
class LocalOptionGroup:
    jobs: Annotated[int | None, make_option("N", "Cores to use; by default, all.")] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Do not read or write the cache.")] = False

    def __post_init__(self) -> None:
        """Limit the threads that NumPy's libraries start. NumPy is not imported yet."""
        if self.jobs and self.jobs > 0:
            os.environ.setdefault("OMP_NUM_THREADS", str(self.jobs))

    def to_keywords(self) -> dict[str, Any]:
        values = dict(vars(self))
        return {"cache": not values.pop("no_cache"), **values}


@dataclass(frozen=True)
class ComputeOptionGroup(LocalOptionGroup):
    device: Annotated[str, make_option("auto|cpu|cuda", "Where neural networks train.")] = "auto"
    scheduler: Annotated[OptionalStr, make_option("ADDRESS", "Run on this Dask scheduler.")] = None


def load_cohort_from_options(
    data: list[Path] | None,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    local: LocalOptionGroup,
    precompute: Iterable[Any] = (),
    **overrides: Any,
) -> "ns.Cohort":
    options = reading.to_keywords() | filtering.to_keywords() | overrides
    return ns.load_cohort(
        data or (), jobs=local.jobs, cache=not local.no_cache, precompute=precompute, **options
    )


def check_report(out: Path, *, no_report: bool = False) -> None:
    """Refuse an `out` whose report cannot be written, before any work is done or stored."""
    from neurosite.results.directory import check_report_writable

    if not no_report:
        check_report_writable(out)


def parse_assignments(texts: OptionalStrList, flag: str) -> dict[str, str]:
    pairs = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise NeurositeError(f"{flag} takes NAME=VALUE; got {text!r}.")
        if name in pairs:
            raise NeurositeError(f"{flag} gives {name} twice.")
        pairs[name] = value
    return pairs


def parse_literal(text: str) -> Any:
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return LITERAL_VALUES.get(text.strip().casefold(), text.strip())


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the fields of each dataclass parameter to Typer, and pass `command` the dataclass."""
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in declared if is_dataclass(p.annotation)}
    parameters = [parameter for parameter in declared if parameter.name not in groups]
    parameters += [
        inspect.Parameter(
            f.name, inspect.Parameter.KEYWORD_ONLY, default=f.default, annotation=f.type
        )
        for group in groups.values()
        for f in fields(group)
    ]

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(
                **{field.name: arguments.pop(field.name) for field in fields(group)}
            )
        command(**arguments)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
