-- A name stands for a process until that ends.
local check, process = require "check", require "process"

local function serve()
  process.register("server")
  process.send(1, "registered")
  return (process.receive())
end

check.equal(process.whereis("server"), nil)
local first = process.spawn(serve)
process.receive()
check.equal(process.whereis("server"), first)
check.raises("the name 'server' belongs to process " .. first, process.register, "server")
check.equal(process.send("server", "hello"), true)
check.values(process.join(first))(true, "hello")
check.values(process.whereis("server"), process.send("server", "hello"))(nil, false)

process.spawn(serve)
process.receive()
check.equal(process.kill("server"), true)
check.equal(process.whereis("server"), nil)

check.values(process.register("server"), process.register("server"))(true, true)
check.raises("already registered as 'server'", process.register, "other")
check.raises("string expected, got number", process.register, 5)
