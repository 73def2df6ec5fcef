"""Importing this turns off the telemetry of ONNX Runtime, OpenVINO and NNCF, so it comes first."""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true", NNCF_CI="1")
