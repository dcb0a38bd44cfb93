logger:
  enable: true
  level: info
  format: compact

server:
  binding: 127.0.0.1
  port: <%= get_env(name="PORT", default="5150") %>
  host: http://127.0.0.1

workers:
  mode: ForegroundBlocking

database:
  uri: <%= get_env(name="DATABASE_URL", default="sqlite://target/blog.sqlite?mode=rwc") %>
  enable_logging: false
  connect_timeout: 5000
  idle_timeout: 60000
  min_connections: 1
  max_connections: 4
  auto_migrate: true

settings:
  cache_url: <%= get_env(name="REDIS_URL", default="redis://127.0.0.1") %>
