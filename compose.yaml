# Redis and PostgreSQL for Nightmill. Set both passwords in the environment or in .env.
name: nightmill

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

volumes:
  postgres:
