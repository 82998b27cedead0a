"""The service that people write first: FastAPI around Ultralytics. python -m benchmarks.plain_service FILE"""

import json
import socket
import sys

import cv2
import numpy as np
import uvicorn
from fastapi import Body, FastAPI
from ultralytics import YOLO

model, app = YOLO(sys.argv[1], task="detect"), FastAPI()


@app.post("/v1/detect")
def detect(image: bytes = Body(media_type="image/jpeg")) -> dict:
    frame = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)
    (result,) = model.predict(frame, conf=0.25, device="cpu", verbose=False)
    return {
        "detections": [
            {"box": box, "score": score, "class_id": int(class_id), "label": result.names[int(class_id)]}
            for *box, score, class_id in result.boxes.data.tolist()
        ]
    }


model.predict(np.zeros((64, 64, 3), np.uint8), device="cpu", verbose=False)
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
