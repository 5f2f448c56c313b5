# Redis, PostgreSQL and one worker. Set both passwords in the environment or in .env.
# `--profile chat` adds the OpenAI API and Open WebUI, and needs NIGHTMILL_TOKEN too.
name: nightmill

x-nightmill: &nightmill
  build:
    context: .
    args:
      CMAKE_ARGS:
  init: true
  hostname: nightmill # unchanged files are recognized by host name, which Docker would make up anew
  environment:
    NIGHTMILL_BROKER_URL: redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD}@redis:6379/0
    NIGHTMILL_DATABASE_URL: postgresql://nightmill:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/nightmill
    # A name with no value is passed only if it is set. The image fixes the home and the models' folder.
    NIGHTMILL_MODEL:
    NIGHTMILL_CORES:
    NIGHTMILL_CORE_LOCKS:
    NIGHTMILL_WINDOW:
    NIGHTMILL_KEEP_NIGHTS:
    NIGHTMILL_CONTEXT_TOKENS:
    NIGHTMILL_BATCH_TOKENS:
    NIGHTMILL_SLOTS:
    NIGHTMILL_KERNELS:
    NIGHTMILL_MEMORY_GB:
    NIGHTMILL_METER:
    NIGHTMILL_METER_COMMAND:
    NIGHTMILL_METER_SECONDS:
    NIGHTMILL_REDFISH_URL:
    NIGHTMILL_REDFISH_CA:
    NIGHTMILL_POWERCAP_DIR:
    NIGHTMILL_HWMON_DIR:
    NIGHTMILL_IDLE_WATTS:
    NIGHTMILL_BUSY_WATTS:
    NIGHTMILL_PRICE_PER_KWH:
    NIGHTMILL_PRICE_PER_HOUR:
    NIGHTMILL_CURRENCY:
    NIGHTMILL_NOTIFY:
    NIGHTMILL_STALL_SECONDS:
    NIGHTMILL_TOKEN:
    NIGHTMILL_LEASE_SECONDS:
    NIGHTMILL_HANG_SECONDS:
    NIGHTMILL_TURN_SECONDS:
    HF_TOKEN:
    HF_ENDPOINT:

services:
  redis:
    image: redis:7
    # No volume: the broker holds nothing that is not sent again.
    command: ["sh", "-c", 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: nightmill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "nightmill"]
      interval: 5s
    restart: unless-stopped

  migrate:
    <<: *nightmill
    command: ["migrate"]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *nightmill
    command: ["worker"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    volumes: ["state:/state", "models:/models"]
    healthcheck:
      test: ["CMD", "nightmill", "workers", "--check"]
      interval: 60s
      start_period: 30s
    stop_grace_period: 30s
    restart: unless-stopped

  api:
    <<: *nightmill
    profiles: [api, chat]
    command: ["serve", "--api", "--host", "0.0.0.0"] # which it refuses without NIGHTMILL_TOKEN
    depends_on:
      worker: {condition: service_started}
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["state:/state", "models:/models"]
    restart: unless-stopped

  open-webui:
    image: ghcr.io/open-webui/open-webui:v0.12.4
    profiles: [chat]
    depends_on: [api]
    environment:
      OPENAI_API_BASE_URL: http://api:8470/v1
      # Not `:?`, which would ask for the token even while the profile is off.
      OPENAI_API_KEY: ${NIGHTMILL_TOKEN:-}
      DEFAULT_MODELS: ${NIGHTMILL_MODEL:-granite-1b}
      # Or it would keep the first token that it saw, and all of these settings, in its own database.
      ENABLE_PERSISTENT_CONFIG: "false"
      # Or it would send its `tools` with every message, which is a long prompt for a CPU.
      DEFAULT_MODEL_METADATA: '{"capabilities": {"builtin_tools": false, "vision": false}}'
      # It would pick models at random, and make the workers load one after another.
      ENABLE_EVALUATION_ARENA_MODELS: "false"
      # Each is one more answer to compute after a message.
      ENABLE_FOLLOW_UP_GENERATION: "false"
      ENABLE_TAGS_GENERATION: "false"
      # An attached file goes into the prompt whole, so no embedding model is needed.
      BYPASS_EMBEDDING_AND_RETRIEVAL: "true"
      RAG_EMBEDDING_MODEL: ""
      ENABLE_MEMORIES: "false"
      CORS_ALLOW_ORIGIN: http://localhost:3000;http://127.0.0.1:3000
      # It calls nothing but Nightmill.
      OFFLINE_MODE: "true"
      ENABLE_OLLAMA_API: "false"
      ENABLE_COMMUNITY_SHARING: "false"
      ANONYMIZED_TELEMETRY: "false"
      DO_NOT_TRACK: "true"
      SCARF_NO_ANALYTICS: "true"
    ports: ["127.0.0.1:3000:8080"]
    volumes: ["open-webui:/app/backend/data"]
    restart: unless-stopped

volumes:
  open-webui:
  postgres:
  state:
  models: # the language models and the embedding model, which the worker fetches when a job first needs them
