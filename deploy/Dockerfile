# For a server GPU. NVIDIA's image brings TensorRT. The starter is built on first use, under /data.
FROM nvcr.io/nvidia/tensorrt:25.06-py3
COPY pyproject.toml README.md LICENSE /opt/dico-edge/
COPY src /opt/dico-edge/src
RUN pip install --no-cache-dir '/opt/dico-edge[cpu,server]' 'cuda-bindings>=12.8,<13'
# Hardware decoding needs the driver's video libraries.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
ENV DICO_EDGE_CACHE=/data/.dico-edge-cache HF_HOME=/data/.dico-edge-cache/huggingface
WORKDIR /data
ENTRYPOINT ["dico-edge"]
