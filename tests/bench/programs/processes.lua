-- Usage: processes.lua WORKLOAD COUNT. processes.erl does the same work in Erlang.

local process = require "process"
local send, receive = process.send, process.receive

local function round_trips(count, message)
  local echo = process.spawn(function()
    while true do
      local value, sender = receive()
      send(sender, value)
    end
  end)
  for _ = 1, count do
    send(echo, message)
    message = receive()
  end
  return message
end

local function spinners(processes, count)
  local function spin(turns)
    local sum = 0
    for i = 1, turns do sum = sum + i % 7 end
    return sum
  end
  local pids = {}
  for i = 1, processes do pids[i] = process.spawn(spin, count // processes) end
  for _, pid in ipairs(pids) do assert(process.join(pid)) end
end

local workloads = {}

function workloads.ping_pong(count)
  assert(round_trips(count, 1) == 1)
end

-- 64 items take 1 KB, both as a Lua table and as an Erlang list.
function workloads.array(count)
  local array = {}
  for i = 1, 64 do array[i] = i end
  assert(round_trips(count, array)[64] == 64)
end

-- About 1 KB as well: 16 fields, each a text of 24 bytes.
function workloads.record(count)
  local record = {}
  for i = 1, 16 do record["field" .. i] = ("%24d"):format(i) end
  assert(#round_trips(count, record).field16 == 24)
end

function workloads.fan_in(count)
  local senders = 8
  for _ = 1, senders do
    process.spawn(function()
      for i = 1, count // senders do send(1, i) end
    end)
  end
  for _ = 1, count // senders * senders do receive() end
end

function workloads.idle(count)
  for _ = 1, count do
    process.spawn(function()
      send(1, true)
      receive()
    end)
  end
  for _ = 1, count do receive() end
end

-- Prints the resident kilobytes before COUNT processes start, while they wait, and after their end.
function workloads.burst(count)
  local function resident()
    local status <close> = assert(io.open("/proc/self/status"))
    return status:read("a"):match("VmRSS:%s*(%d+)")
  end
  print(resident())
  local first = process.spawn(function() end)
  workloads.idle(count)
  print(resident())
  for pid = first + 1, first + count do
    send(pid, true)
    process.join(pid)
  end
  process.sleep(0.5)
  print(resident())
end

function workloads.spin(count)
  spinners(4, count)
end

-- Sleeps for COUNT milliseconds, after every worker has started.
function workloads.rest(count)
  spinners(64, 1000000)
  -- The kernel charges a thread that is still running late, for work from before the rest.
  process.sleep(0.05)
  local before = os.clock()
  process.sleep(count / 1000)
  print(os.clock() - before)
end

workloads[arg[1]](math.tointeger(arg[2]))
