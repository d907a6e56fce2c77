"""The baseline: FastAPI with one constant async route, on the sidecar's uvicorn and HTTP stack."""

import os

import uvicorn
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

app = FastAPI()


@app.get("/ready", response_class=PlainTextResponse)
async def ready() -> str:
    return "ok"


if __name__ == "__main__":
    port = int(os.environ["ROCREADY_PORT"])
    uvicorn.run(app, port=port, http="h11", ws="none", access_log=False, log_level="critical")
