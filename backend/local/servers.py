"""Label Studio, a small language model and this backend, each on loopback."""

import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

lazy from huggingface_hub import constants, snapshot_download

from backend.local.processes import LOOPBACK, Process, answers, free_port
from backend.local.programs import (
    LABEL_STUDIO_RELEASE,
    cached,
    conda_program,
    label_studio_program,
    run_installer,
)

SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
NO_TELEMETRY = frozendict(
    COLLECT_ANALYTICS="false", SENTRY_DSN="", FRONTEND_SENTRY_DSN="", LATEST_VERSION_CHECK="false"
)


def start_label_studio(
    folder: Path,
    port: int,
    login: tuple[str, str],
    token: str,
    variables: Mapping[str, str] | None = None,
    release: str = LABEL_STUDIO_RELEASE,
) -> Process:
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        **NO_TELEMETRY,
        # The backend is on a private address.
        "ML_BLOCK_LOCAL_IP": "false",
        "SSRF_PROTECTION_ENABLED": "false",
        "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
        "LABEL_STUDIO_USERNAME": login[0],
        "LABEL_STUDIO_PASSWORD": login[1],
        "LABEL_STUDIO_USER_TOKEN": token,
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
    }
    command = [label_studio_program(release), "start", "--no-browser", "--enable-legacy-api-token"]
    command += ["--internal-host", LOOPBACK, "--port", str(port), "--data-dir", str(folder)]
    process = Process("Label Studio", command, folder / "server.log", {**settings, **(variables or {})})
    return process.wait_until(answers(f"http://{LOOPBACK}:{port}/health"))


def start_model(folder: Path, repository: str = SMALL_MODEL) -> tuple[Process, dict[str, str]]:
    """The server, and the OPENAI_* variables that name its model."""
    name = repository.partition("/")[2].lower()
    ollama = conda_program("ollama", "ollama * cpu*")
    folder.mkdir(parents=True, exist_ok=True)
    address = f"{LOOPBACK}:{free_port()}"

    def serve(models: Path) -> tuple[Process, dict[str, str]]:
        variables = {"OLLAMA_HOST": address, "OLLAMA_MODELS": str(models), "OLLAMA_NO_CLOUD": "1"}
        variables |= {"OLLAMA_KEEP_ALIVE": "-1", "HOME": str(folder)}
        process = Process("The model server", [ollama, "serve"], folder / "server.log", variables)
        return process.wait_until(answers(f"http://{address}/")), variables

    def install(models: Path) -> None:
        with TemporaryDirectory(dir=models.parent) as weights:
            files = ["*.json", "model.safetensors", "merges.txt"]
            # Behind a mirror this is often set to years, which the library's sockets refuse.
            constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 3600)
            snapshot_download(repository, local_dir=weights, allow_patterns=files, ignore_patterns=["*/*"])
            Path(weights, "Modelfile").write_text("FROM .\n")
            process, variables = serve(models)
            with process:
                run_installer(ollama, "create", "--quantize", "q8_0", name, cwd=Path(weights), **variables)

    process, _ = serve(cached(name, install))
    # The model answers one request at a time, and any more would only queue where we cannot reorder them.
    variables = {"OPENAI_BASE_URL": f"http://{address}/v1", "OPENAI_MODEL": name, "OPENAI_API_KEY": "none"}
    return process, {**variables, "BLIND_POLICY_CONCURRENCY": "1"}


def start_backend(log: Path, port: int, variables: Mapping[str, str], *options: str) -> Process:
    command = [sys.executable, "-P", "-m", "backend.cli", "serve", "--port", str(port), *options]
    process = Process("The backend", command, log, variables)
    return process.wait_until(answers(f"http://{LOOPBACK}:{port}/health"))
