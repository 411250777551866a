"""Fingerprints of data and models, which decide whether stored outputs can be reused."""

import copyreg
import dis
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.store import FeatureStore
from neurosite.models.base import Classifier, clone_unfitted
from neurosite.models.protocols.configuration import set_device
from neurosite.support.code_fingerprint import CODE_FINGERPRINT
from neurosite.support.files import compute_digest
from neurosite.targets import get_target_kind

LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def compute_data_fingerprint(cohort: Cohort, feature_store: FeatureStore) -> str:
    """Hash the scans' contents and the subjects' metadata, but not paths or timestamps."""
    scans = [(view.regions, feature_store.get_fingerprints(view)) for view in cohort.views]
    tables = [(table.feature_names, cohort.values(table)) for table in cohort.measures]
    metadata = vars(SubjectMetadata.from_cohort(cohort))
    if kind := get_target_kind(cohort.target):
        metadata = metadata | {"target_kind": kind}
    return compute_digest(scans, cohort.subjects.tolist(), metadata, *tables)


def compute_model_fingerprint(model: Classifier) -> str:
    """Hash neurosite's code, every parameter at any depth, and a user's own code and weights."""
    return compute_digest(
        CODE_FINGERPRINT, _canonicalize(set_device(clone_unfitted(model), "auto"), ())
    )


def _canonicalize(value: Any, parents: tuple[int, ...]) -> object:
    """Convert `value` to JSON that is equal in every process for equal values."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return repr(value)
    if id(value) in parents:
        return parents.index(id(value))
    parents = (*parents, id(value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return compute_digest(value)
    if isinstance(value, set | frozenset):
        return sorted(compute_digest(_canonicalize(item, parents)) for item in value)
    return [_canonicalize(part, parents) for part in _decompose_value(value)]


def _decompose_value(value: Any) -> list[object]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType | type | FunctionType):
        return _decompose_definition(value)
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, Classifier):  # `penalty=1` is the default 1.0, in our models only
        parameters = value.get_params(deep=False).items()
        return [
            type(value),
            {name: float(item) if type(item) is int else item for name, item in parameters},
        ]
    try:
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            return [value.detach().cpu().double().numpy(), value.requires_grad]
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)  # what pickle would store
    except Exception:  # such as a lock, or a lazy weight
        return [type(value), format_stable_repr(value)]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _decompose_definition(definition: ModuleType | type | FunctionType) -> list[object]:
    """Return the name and version of a library's `definition`, or the bytecode of a user's."""
    module_name = (
        definition.__name__ if isinstance(definition, ModuleType) else str(definition.__module__)
    )
    package, module_path = (
        module_name.partition(".")[0],
        getattr(sys.modules.get(module_name), "__file__", None) or "",
    )
    name = getattr(definition, "__qualname__", module_name)
    is_library = package in {"neurosite", *sys.stdlib_module_names} or module_path.startswith(
        LIBRARY_DIRECTORIES
    )
    if is_library and package != "__main__" and "<" not in name:
        return [module_name, name, str(getattr(sys.modules.get(package), "__version__", ""))]
    if isinstance(definition, FunctionType):
        # A global that the code assigns is state, such as a counter, and not a setting.
        global_names = sorted(
            _find_opcode_names(definition.__code__, "LOAD_GLOBAL")
            - _find_opcode_names(definition.__code__, "STORE_GLOBAL")
        )
        global_values = {
            name: definition.__globals__[name]
            for name in global_names
            if name in definition.__globals__
        }
        closure = [cell.cell_contents for cell in definition.__closure__ or ()]
        return [
            definition.__code__,
            definition.__defaults__,
            definition.__kwdefaults__,
            closure,
            global_values,
        ]
    members = vars(definition)
    methods = [member.__code__ for member in members.values() if inspect.isfunction(member)]
    state = {name for code in methods for name in _find_opcode_names(code, "STORE_ATTR")}
    attributes = {
        key: member
        for key, member in members.items()
        if key not in state and (callable(member) or not key.startswith("__"))
    }
    return [name, attributes, getattr(definition, "__bases__", ())]


def _find_opcode_names(code: CodeType, operation: str) -> set[str]:
    nested = (
        _find_opcode_names(part, operation) for part in code.co_consts if isinstance(part, CodeType)
    )
    return {op.argval for op in dis.get_instructions(code) if op.opname == operation}.union(*nested)


def format_stable_repr(value: object) -> str:
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))
