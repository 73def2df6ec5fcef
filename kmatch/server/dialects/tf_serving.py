"""TF Serving's REST API: a model's status, its metadata, and `predict` by rows or by columns."""

from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic
import pydantic_core
from fastapi import Response

from kmatch.server.refusal import Refusal
from kmatch.server.routing import TheService, dialect, invalid
from kmatch.server.served import ServedModel
from kmatch.server.signatures import DEFAULT, SAMPLE_TEXTS, Signature

router = dialect("TF Serving", lambda refusal: {"error": refusal.message})

_MODEL, _VERSION = "/v1/models/{name}", "/v1/models/{name}/versions/{version}"
_DTYPES = {"U": "DT_STRING", "O": "DT_STRING", "f": "DT_FLOAT", "i": "DT_INT32", "b": "DT_BOOL"}
_LARGEST = float(np.finfo(np.float32).max)
_Number = Annotated[float, pydantic.Field(strict=True, ge=-_LARGEST, le=_LARGEST)]
_VECTOR = pydantic.TypeAdapter(Annotated[list[_Number], pydantic.Field(fail_fast=True)])
_BYTES = pydantic.TypeAdapter(pydantic.Base64Bytes)


class PredictRequest(pydantic.BaseModel):
    signature_name: str = ""
    instances: list[Any] | None = pydantic.Field(None, description="The inputs of each row.")
    inputs: dict[str, Any] | list[Any] | None = pydantic.Field(
        None, description="A list of values for each input, in place of `instances`."
    )

    model_config = pydantic.ConfigDict(
        json_schema_extra={
            "examples": [{"instances": [{"text_a": SAMPLE_TEXTS[0], "text_b": SAMPLE_TEXTS[1]}]}]
        }
    )


@router.post(f"{_MODEL}:predict")
@router.post(f"{_VERSION}:predict")
async def predict(
    name: str, request: PredictRequest, service: TheService, version: int | None = None
) -> Response:
    """Runs a signature. The reply has `predictions` for `instances`, and `outputs` for `inputs`."""
    served = _live(service, name, version)
    if not (signature := served.signatures.get(request.signature_name or DEFAULT)):
        raise Refusal(f"signature_name must be one of {', '.join(served.signatures)}.")
    columns = _columns(request, signature)
    service.require_within_limits(max(map(len, columns)), [])
    inputs = zip(signature.inputs.items(), columns, strict=True)
    values = [[_value(*sample, value) for value in column] for sample, column in inputs]
    rows = await service.run(signature.operation, list(zip(*values, strict=True)))

    outputs = {output: [row[output] for row in rows] for output in signature.outputs}
    key, reply = ("outputs", outputs) if request.instances is None else ("predictions", rows)
    # A lone output loses its name.
    body = {key: reply if len(outputs) > 1 else next(iter(outputs.values()))}
    text = pydantic_core.to_json(body, fallback=lambda array: array.tolist())
    return Response(text, media_type="application/json")


@router.get(_MODEL)
@router.get(_VERSION)
async def status(name: str, service: TheService, version: int | None = None) -> dict[str, Any]:
    """Gives the live version and then, unless a version is named, those that failed to load."""
    states = [_state(str(_live(service, name, version).version), "AVAILABLE", "OK", "")]
    if version is None:
        numbers = sorted(Path(each.location).name for each in service.models[name].damaged)
        states += [_state(each, "END", "DATA_LOSS", "It failed to load.") for each in numbers]
    return {"model_version_status": states}


@router.get(f"{_MODEL}/metadata")
@router.get(f"{_VERSION}/metadata")
async def metadata(name: str, service: TheService, version: int | None = None) -> dict[str, Any]:
    """Describes the inputs and outputs of each signature."""
    served = _live(service, name, version)
    definitions = {
        key: {
            "inputs": _describe(signature.inputs),
            "outputs": _describe(signature.outputs),
            "method_name": "tensorflow/serving/predict",
        }
        for key, signature in served.signatures.items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(served.version)},
        "metadata": {"signature_def": {"signature_def": definitions}},
    }


def _live(service: TheService, name: str, version: int | None) -> ServedModel:
    served = service.model(name)
    if version not in (None, served.version):
        raise Refusal(f"Only version {served.version} of {name!r} is live.", HTTPStatus.NOT_FOUND)
    return served


def _columns(request: PredictRequest, signature: Signature) -> list[list[Any]]:
    """Returns a list of values for each of the signature's inputs, from either form of request."""
    if (request.instances is None) == (request.inputs is None):
        raise Refusal("The body must have either 'instances' or 'inputs'.")
    names, given = list(signature.inputs), request.instances or request.inputs or []
    if request.instances is not None and all(_has_keys(row, names) for row in given):
        return [[row[name] for row in request.instances] for name in names]
    if isinstance(given, list) and len(names) == 1:  # A lone input needs no name.
        return [given]
    if not (isinstance(given, dict) and _has_keys(given, names)):
        raise Refusal(f"The inputs of this signature are {', '.join(names)}.")
    columns = [given[name] for name in names]
    if not all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        raise Refusal("Each input must be a list, and all must have the same length.")
    return columns


def _has_keys(value: Any, names: list[str]) -> bool:
    return isinstance(value, dict) and value.keys() == set(names)


def _value(name: str, sample: Any, value: Any) -> str | np.ndarray:
    """Returns one row's value for the input `name`, which must be of the same kind as `sample`."""
    try:
        if not isinstance(sample, str):
            if len(vector := _VECTOR.validate_python(value)) == len(sample):
                return np.array(vector, np.float32)
            raise Refusal(f"Each {name} must have {len(sample)} numbers.")
        if _has_keys(value, ["b64"]):
            return _BYTES.validate_python(value["b64"]).decode(errors="ignore")
    except pydantic.ValidationError as error:
        raise invalid([{**error.errors()[0], "loc": [name]}]) from None
    if not isinstance(value, str):
        raise Refusal(f"Each {name} must be a string.")
    return value


def _state(version: str, state: str, code: str, message: str) -> dict[str, Any]:
    status = {"error_code": code, "error_message": message}
    return {"version": version, "state": state, "status": status}


def _describe(samples: dict[str, Any]) -> dict[str, Any]:
    """Describes tensors as a SavedModel does, from a sample of one row of each."""
    return {
        name: {
            "dtype": _DTYPES[np.asarray(row).dtype.kind],
            "tensor_shape": {
                "dim": [{"size": str(size), "name": ""} for size in (-1, *np.shape(row))],
                "unknown_rank": False,
            },
            "name": f"{name}:0",
        }
        for name, row in samples.items()
    }
