"""What the service takes and gives, as its OpenAPI description shows it."""

from typing import Any, Dict, List, Literal, Optional, Tuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import QueryParams

from edgedet.errors import InputError

MAX_DETECTIONS = 1000


class Options(BaseModel):
    # A misspelt threshold would otherwise be ignored without a sign.
    model_config = ConfigDict(extra="forbid")

    conf: Optional[float] = Field(None, ge=0, le=1, description="The lowest score to report.")
    iou: Optional[float] = Field(None, ge=0, le=1, description="NMS's overlap threshold.")
    classes: List[str] = Field([], description="Report only these labels or ids, separated by commas.")
    agnostic: bool = Field(False, description="Let a box suppress boxes of other classes too.")
    max_detections: Optional[int] = Field(None, ge=1, le=MAX_DETECTIONS)
    masks: Optional[Literal["rle"]] = Field(None, description="Add each object's mask.")

    @classmethod
    def read(cls, query: QueryParams) -> "Options":
        """FastAPI's own reading of a query takes as long as all the rest of a request's handling."""
        try:
            return cls.model_validate({**query, "classes": query.getlist("classes")})
        except ValidationError as error:
            causes = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
            raise InputError(f"{causes}. The options are {', '.join(cls.model_fields)}.") from None


class Mask(BaseModel):
    """COCO's compressed run-length encoding."""

    size: Tuple[int, int] = Field(description="Height, width.")
    counts: str


class Detection(BaseModel):
    box: Tuple[float, float, float, float] = Field(
        description="Left, top, right, bottom, in pixels of the upright original."
    )
    score: float
    class_id: int
    label: str
    mask: Optional[Mask] = None


class Found(BaseModel):
    detections: List[Detection] = Field(description="Best first.")
    width: int = Field(description="Of the upright original.")
    height: int


class ModelInfo(BaseModel):
    name: str
    precision: str
    engine: str
    accelerator: str
    workers: int
    input_height: int
    input_width: int
    labels: List[str]
    masks: bool
    thresholds: Dict[str, Optional[float]] = Field(description="The defaults of a request.")
    limits: Dict[str, float]


class Problem(BaseModel):
    detail: str = Field(description="The cause, then the fix.")


_BINARY = {"type": "string", "format": "binary"}
DETECT_REQUEST = {
    "parameters": [
        {"name": name, "in": "query", "schema": schema, "description": schema.get("description", "")}
        for name, schema in Options.model_json_schema()["properties"].items()
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": _BINARY},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
            },
        },
    },
}
PROBLEMS: Dict[Any, Dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "A bad image or option.",
        408: "The upload was too slow.",
        413: "Too many bytes or pixels.",
        503: "The queue is full; see Retry-After.",
        "4XX": "The caller has no access.",
    }.items()
}
