"""The Python package: its reading of the schema, and its installation."""

import shutil
import subprocess
import sys

import znear
from conftest import ROOT, run_program
from znear import schema


def outline(file, with_columns_as_bytes):
    """Every field and enum value of a schema."""

    def describe(field):
        named = field.message_type or field.enum_type
        repeated = field.default_value == []
        form = repeated, field.type, named and named.full_name
        values = field.enum_type and [(value.name, value.number) for value in field.enum_type.values]
        if with_columns_as_bytes and repeated and not field.message_type and field.type != field.TYPE_STRING:
            form, values = (False, field.TYPE_BYTES, None), None
        return field.number, form, values, field.containing_oneof and field.containing_oneof.name

    kinds = file.message_types_by_name.values()
    enums = {
        enum.full_name: [(each.name, each.number) for each in enum.values] for kind in kinds for enum in kind.enum_types
    }
    return enums | {field.full_name: describe(field) for kind in kinds for field in kind.fields}


def test_the_schema_is_read_as_protoc_reads_it(pb):
    assert outline(schema.Request.DESCRIPTOR.file, False) == outline(pb.DESCRIPTOR, True) != {}


def test_every_error_code_has_its_exception(pb):
    exported = [getattr(znear, name) for name in znear.__all__]
    codes = [kind.code for kind in exported if isinstance(kind, type) and issubclass(kind, znear.Error)]
    assert sorted(codes) == sorted(pb.Error.Code.keys())


def test_it_installs_from_git_with_no_network_and_runs_without_the_source(server, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in "client/python", "proto":
        shutil.copytree(ROOT / folder, source / folder, symlinks=True)
    shutil.copy(ROOT / "LICENSE", source)
    for words in "init", "add .", "-c user.name=test -c user.email=test@example.com commit --no-gpg-sign -m all":
        subprocess.run(["git", *words.split()], cwd=source, env={"PATH": "/usr/bin"}, check=True, capture_output=True)
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir", "--no-compile"]
    url = f"git+file://{source}#subdirectory=client/python"
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, url], check=True, timeout=120)
    shutil.rmtree(source)

    program = (
        f"import importlib.metadata as m, znear; znear.connect('{server.address}').ping(); print(m.version('znear'))"
    )
    version = subprocess.check_output([sys.executable, "-c", program], cwd=site, env={}, text=True, timeout=120)
    assert version.strip() in run_program("znear", "version").stdout.split()
    assert (site / "znear" / "py.typed").exists()
