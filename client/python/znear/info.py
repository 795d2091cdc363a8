"""An index's configuration, to and from the wire."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Mapping, Sequence

from . import values
from .errors import Invalid
from .schema import Fields, Message, enum_name

_METRICS = ("l2", "l1", "linf", "cosine", "dot", "geo")
_PRECISIONS = ("double", "single")
_TYPES: dict[str, type] = {"INT": int, "DOUBLE": float, "TEXT": str}
_VARIANTS = {"rotation": "ROTATION", "reflection": "REFLECTION", "axis": "RANDOM_AXIS"}


@dataclass(frozen=True)
class Tuning:
    """Settings of particular kinds. A kind refuses those of others, and takes 0 for its default."""

    eps: float = 0  # voronoi: the nearest may be 1+eps times too far
    facets: int = 0  # voronoi: the most planes in a cell
    trees: int = 0  # forest
    variant: str = "rotation"  # forest: or "reflection" or "axis"
    recall: float = 0  # auto: is kept, and has no effect

    def encode(self) -> Fields:
        if self.variant not in _VARIANTS:
            raise Invalid(f"the variant must be one of {', '.join(_VARIANTS)}, not {self.variant!r}")
        return {
            "eps": values.real(self.eps, "eps"),
            "facets": self.facets and values.positive(self.facets, "facets", bits=32),
            "trees": self.trees and values.positive(self.trees, "trees", bits=32),
            "variant": _VARIANTS[self.variant],
            "recall": values.real(self.recall, "recall"),
        }


@dataclass(frozen=True)
class PolytopeInfo:
    halfspaces: int
    eps: float
    facets: int
    leaves: int
    depth: int


@dataclass(frozen=True)
class Info:
    name: str
    dimension: int
    metric: str  # as Index.create() takes it
    kind: str
    text_ids: bool
    fields: dict[str, type]  # int, float or str
    indexed: list[str]
    points: int
    bytes: int
    expiring: bool  # some point has had an expiry
    tuning: Tuning
    method: str  # what the kind has built, and which queries take the exact path, in words
    factor: float  # by default the nearest may be this many times too far; 1 if it is exact
    recall: float  # the mean share of the true answers that the `audited` queries found; or 0
    pending: int  # changes that no rebuild has taken in yet; they are searched on the side
    rebuilding: bool
    trainings: int  # how often it has learnt from its points
    polytope: PolytopeInfo | None = None  # if the kind is "polytope"
    precision: str = "double"  # or "single"
    coordinate_bytes: int = 0  # as stored now: 4 or 8
    recall_asked: float = 0  # the mean recall that the `audited` queries asked for
    audited: int = 0  # the recent queries with a recall that were checked against the exact scan
    zones: bool = False  # it is a zone set

    @cached_property
    def geo(self) -> bool:
        return self.metric == "geo"


def _decode_polytope(given: Message) -> PolytopeInfo:
    return PolytopeInfo(given.halfspaces, given.eps, given.facets, given.leaves, given.depth)


def _decode_tuning(given: Message) -> Tuning:
    variant = enum_name(given, "variant")
    names = {wire_name: name for name, wire_name in _VARIANTS.items()}
    return Tuning(given.eps, given.facets, given.trees, names.get(variant, variant), given.recall)


def decode_info(index: Message) -> Info:
    config = index.config
    metric = enum_name(config, "metric").lower()
    return Info(
        name=index.name,
        dimension=config.dimension,
        metric=f"p{config.p}".removesuffix(".0") if metric == "minkowski" else metric,
        kind=config.kind,
        text_ids=config.text_ids,
        fields={field.name: _TYPES.get(enum_name(field, "type"), object) for field in config.fields},
        indexed=[field.name for field in config.fields if field.indexed],
        points=index.points,
        bytes=index.bytes,
        expiring=index.expiring,
        tuning=_decode_tuning(config.tuning),
        method=index.method,
        factor=index.factor,
        recall=index.recall,
        pending=index.pending,
        rebuilding=index.rebuilding,
        trainings=index.trainings,
        polytope=_decode_polytope(index.polytope) if index.HasField("polytope") else None,
        precision=enum_name(config, "precision").lower(),
        coordinate_bytes=index.coordinate_bytes,
        recall_asked=index.recall_asked,
        audited=index.audited,
        zones=config.zones,
    )


def _normal_metric(config: Fields) -> tuple[str, float]:
    p = config.get("p", 0)
    return ({1: "L1", 2: "L2"}[p], 0) if p in (1, 2) else (config["metric"], p)


def differences(info: Info, config: Fields) -> list[str]:
    """How an index falls short of an encoded configuration. What that leaves to the server may be anything."""
    if info.polytope:
        return ["it is a polytope"]
    if info.zones != config.get("zones", False):
        return [f"it is {'a' if info.zones else 'no'} zone set"]
    found = []
    if config["dimension"] not in (None, info.dimension):
        found.append(f"its dimension is {info.dimension}")
    if _normal_metric(config) != _normal_metric(_encode_metric(info.metric)):
        found.append(f"its metric is {info.metric}")
    if config["kind"] not in (None, info.kind):
        found.append(f"its kind is {info.kind}")
    if config["precision"] not in (None, info.precision.upper()):
        found.append(f"its precision is {info.precision}")
    if config["text_ids"] != info.text_ids:
        found.append(f"its ids are {'str' if info.text_ids else 'int'}")
    unset, tuning = Tuning().encode(), info.tuning.encode()
    for name, value in asdict(info.tuning).items():
        if config["tuning"][name] not in (unset[name], tuning[name]):
            found.append(f"its tuning has {name}={value!r}")
    for field in config["fields"]:
        name, wanted = field["name"], _TYPES[field["type"]]
        if name not in info.fields:
            found.append(f"it has no field {name!r}")
        elif info.fields[name] is not wanted and (wanted, info.fields[name]) != (int, float):  # Writes widen an int.
            found.append(f"its field {name!r} is {info.fields[name].__name__}")
        elif field["indexed"] and name not in info.indexed:
            found.append(f"its field {name!r} is not indexed")
    return found


def _encode_metric(metric: str) -> Fields:
    if values.text(metric, "the metric") in _METRICS:
        return {"metric": metric.upper()}
    if re.fullmatch(r"p[0-9]+(\.[0-9]+)?", metric):
        return {"metric": "MINKOWSKI", "p": float(metric[1:])}
    raise Invalid(f"the metric must be {', '.join(_METRICS)} or pN, not {metric!r}")


def _encode_precision(precision: str) -> str:
    if values.text(precision, "the precision") not in _PRECISIONS:
        raise Invalid(f"the precision must be {' or '.join(_PRECISIONS)}, not {precision!r}")
    return precision.upper()


def _encode_fields(fields: Mapping[str, type], indexed: list[str]) -> list[Fields]:
    type_names = {cls: name for name, cls in _TYPES.items()}
    if not isinstance(fields, Mapping) or not all(cls in _TYPES.values() for cls in fields.values()):
        raise Invalid(f"fields must map names to int, float or str, not be {fields!r}")
    if unknown := [name for name in indexed if name not in fields]:
        raise Invalid(f"{unknown[0]!r} is to be indexed, but is not among the fields")
    return [
        {"name": values.text(name, "a field's name"), "type": type_names[cls], "indexed": name in indexed}
        for name, cls in fields.items()
    ]


def encode_alteration(
    fields: Mapping[str, type] | None, indexed: Sequence[str], drop: Sequence[str], rename: Mapping[str, str] | None
) -> Fields:
    if not isinstance(rename, Mapping | None):
        raise Invalid(f"rename must map old names to new ones, not be {rename!r}")
    return {
        "fields": _encode_fields(fields or {}, values.names(indexed, "indexed")),
        "drop_fields": values.names(drop, "drop"),
        "rename_fields": [
            {"name": values.text(name, "a field's name"), "to": values.text(to, "a field's new name")}
            for name, to in (rename or {}).items()
        ],
    }


def encode_config(
    dimension: int | None,
    metric: str,
    kind: str | None,
    text_ids: bool,
    fields: Mapping[str, type] | None,
    indexed: Sequence[str],
    tuning: Tuning,
    precision: str | None,
) -> Fields:
    return {
        "dimension": None if dimension is None else values.positive(dimension, "the dimension", bits=32),
        "kind": None if kind is None else values.text(kind, "the kind"),
        "text_ids": values.flag(text_ids, "text_ids"),
        "fields": _encode_fields(fields or {}, values.names(indexed, "indexed")),
        "tuning": tuning.encode(),
        "precision": None if precision is None else _encode_precision(precision),
        **_encode_metric(metric),
    }


def config_of(info: Info) -> Fields:
    """For another index or zone set with the same settings and fields."""
    if info.polytope:
        raise Invalid(f"{info.name!r} is a polytope")
    config = encode_config(
        info.dimension, info.metric, info.kind, info.text_ids, info.fields, info.indexed, info.tuning, info.precision
    )
    return {**config, "zones": info.zones}
