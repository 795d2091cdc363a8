# mypy: disable-error-code="import"
"""The protocol's message classes, made from znear.proto on import, so that no protoc release is built in.

Every list of numbers or of enums is declared as `bytes`. A packed list has the same form on the wire, so columns pass
between protobuf and NumPy whole.
"""

import re
from importlib import resources
from typing import Any, Iterator

from google.protobuf import descriptor_pb2, message, message_factory

Message = Any  # Classes made at run time have no static type.
Fields = dict[str, Any]  # a message, as the arguments of its class

_Field: Any = descriptor_pb2.FieldDescriptorProto
_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in _Field.Type.items()}


def _statements(text: str) -> Iterator[list[str]]:
    """The words of each statement. One that opens a block ends in "{", and the block's end has no words."""
    for statement in re.findall(r"[^;{}]*[;{}]", re.sub(r"//.*", "", text)):
        yield re.findall(r"[^\s=;}]+", statement)


def _add_field(owner: Message, kind: str, name: str, number: str, repeated: bool = False) -> Message:
    is_enum = any(enum.name == kind for enum in owner.enum_type)
    if repeated and (is_enum or kind in _SCALARS) and kind not in ("string", "bytes"):
        kind, repeated = "bytes", False
    typed = {"type": _SCALARS[kind]} if kind in _SCALARS else {"type_name": kind}
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    return owner.field.add(name=name, number=int(number), label=label, **typed)


def _read_block(statements: Iterator[list[str]], block: Message) -> None:
    """Reads into a file, a message or an enum, up to its end. Knows only as much of proto3 as znear.proto uses."""
    for words in statements:
        match words:
            case []:
                return
            case ["syntax" | "package" as setting, value]:
                setattr(block, setting, value.strip('"'))
            case ["option" | "reserved", *_]:
                pass
            case ["message", name, "{"]:
                _read_block(statements, block.message_type.add(name=name))
            case ["enum", name, "{"]:
                _read_block(statements, block.enum_type.add(name=name))
            case ["oneof", name, "{"]:
                for kind, member, number in iter(statements.__next__, []):
                    _add_field(block, kind, member, number).oneof_index = len(block.oneof_decl)
                block.oneof_decl.add(name=name)
            case ["repeated", kind, name, number]:
                _add_field(block, kind, name, number, repeated=True)
            case [kind, name, number]:
                _add_field(block, kind, name, number)
            case [name, number]:
                block.value.add(name=name, number=int(number))
            case _:
                raise ImportError(f"cannot read '{' '.join(words)}' in znear.proto")


def _load() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="znear.proto")
    _read_block(_statements(resources.files(__package__).joinpath(file.name).read_text("utf-8")), file)
    return dict(message_factory.GetMessages([file]))


_CLASSES = _load()
Request = _CLASSES["znear.Request"]
Reply = _CLASSES["znear.Reply"]
DecodeError = message.DecodeError


def descriptor_of(name: str) -> Any:
    return _CLASSES[f"znear.{name}"].DESCRIPTOR


def message_class(descriptor: Any) -> Any:
    return _CLASSES[descriptor.full_name]


def enum_name(owner: Message, field: str) -> str:
    """The number, for a value from a later protocol."""
    number = getattr(owner, field)
    value = owner.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number.get(number)
    return str(value.name if value else number)
