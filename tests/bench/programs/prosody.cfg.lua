-- Prosody for anonymous clients on loopback, with its own settings for the collector.

interfaces = { "127.0.0.1" }
c2s_ports = { tonumber(ENV_PROSODY_PORT) }
c2s_require_encryption = false
modules_enabled = { "roster", "saslauth", "disco", "ping", "carbons" }
modules_disabled = { "s2s", "offline" }
storage = "memory"
run_as_root = true
log = { { levels = { min = "info" }, to = "console" } }

VirtualHost "localhost"
authentication = "anonymous"
