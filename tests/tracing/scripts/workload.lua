-- Fires every probe a known number of times. docs/one-liners.md shows what tracers make of it.
local process, trace = require "process", require "trace"

local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local function backup() os.execute "sleep 0.02" end
local function parse() error("bad header", 0) end
local function rows() for i = 1, 3 do coroutine.yield(i) end end
local function echo() for _ = 1, 5 do process.send(1, (process.receive())) end error("done", 0) end

collectgarbage "stop"
gate()
fib(10)
backup()
for _ = 1, 3 do pcall(parse) end
for _ = 1, 4 do for _ in coroutine.wrap(rows) do end end
for _ = 1, 2 do collectgarbage() end
for i = 1, 6 do string.format("%d", i) end
load("return 1 + 1", "=plugin")
trace.event("order", "tea", 250)
trace.event("order", "tea", 150)
local worker = process.spawn(echo)
for i = 1, 5 do
  process.send(worker, i)
  process.receive()
end
process.join(worker)
gate()
