"""The known servers. To add one, copy a module such as sglang.py and list it here."""

from probes.servers import comfyui, llama_server, ollama, sglang, vllm

KINDS = (
    vllm.KIND,
    sglang.KIND,
    llama_server.KIND,
    ollama.KIND,
    comfyui.KIND,
)
