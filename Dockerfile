# llama.cpp is compiled for the CPU that builds the image. Build on the oldest machine that will run it,
# or choose the instructions with CMAKE_ARGS. The image holds no model: `models pull` puts a language model
# and the embedding model into /models, which should be a volume.
FROM python:3.12-bookworm AS build
ARG CMAKE_ARGS=""
ENV CMAKE_ARGS="-DCMAKE_PROJECT_llama_cpp_INCLUDE=/source/llama.cmake ${CMAKE_ARGS}" PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt install/llama.cmake ./
RUN python -m venv /opt/nightmill && /opt/nightmill/bin/pip install --constraint constraints.txt llama-cpp-python
COPY pyproject.toml setup.py README.md LICENSE ./
COPY jobs jobs
COPY nightmill nightmill
COPY worker worker
COPY migrations migrations
RUN /opt/nightmill/bin/pip install --constraint constraints.txt .

FROM python:3.12-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 tesseract-ocr tesseract-ocr-kor \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home nightmill \
    && install -d -o nightmill -g nightmill -m 700 /state /models
COPY --from=build /opt/nightmill /opt/nightmill
ENV PATH=/opt/nightmill/bin:$PATH NIGHTMILL_HOME=/state NIGHTMILL_MODEL_DIR=/models
USER 10001
ENTRYPOINT ["nightmill"]
CMD ["worker"]
