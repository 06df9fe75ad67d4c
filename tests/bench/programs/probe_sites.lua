-- Passes one kind of probe site as often as a program can: probe_sites.lua WORKLOAD ROUNDS

local workloads = {}

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

function workloads.calls()
  fib(23)
  for i = 1, 20000 do math.abs(string.len("x") - i) end
end

-- 100,000 calls of a C function that does next to nothing.
function workloads.c_calls()
  local kind = require("lpeg").type
  for i = 1, 100000 do kind(i) end
end

function workloads.gc()
  local recent = {}
  for i = 1, 40000 do recent[i % 500 + 1] = { i } end
end

function workloads.coroutines()
  for _ = 1, 500 do
    for _ in coroutine.wrap(function() for i = 1, 100 do coroutine.yield(i) end end) do end
  end
end

function workloads.short_coroutines()
  for _ = 1, 5000 do
    for _ in coroutine.wrap(function() coroutine.yield(1) end) do end
  end
end

for _ = 1, tonumber(arg[2]) do workloads[arg[1]]() end
