from batchyard_operator import crds
from tests.harness import REPOSITORY


def test_the_charts_definitions_match_the_model():
    found = {path.name: path.read_text() for path in (REPOSITORY / "charts/batchyard/definitions").iterdir()}
    assert found == crds.files(), "run `make crds`"


def test_every_field_has_a_description():
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if "description" not in field and name != "metadata":
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    for kind in (*crds.cluster.KINDS, *crds.jobs.KINDS):
        schema = kind.definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert not list(undescribed(schema, kind.resource.kind))


def test_a_cluster_gets_no_default_that_an_earlier_operator_could_refuse():
    def defaulted(schema):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            yield from [name] * ("default" in field)
            yield from defaulted(field)

    (kind,) = crds.cluster.KINDS
    schema = kind.definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(defaulted(schema)) == ["kubernetes", "store", "claimName"]
