-- Seeded spawns, sends, kills and timeouts lose, repeat and reorder no message.
local check, process = require "check", require "process"

local seed = tonumber(os.getenv("VMTRACE_SEED")) or 54
local SINKS, DRIVERS, ROUNDS = 4, 6, 250

-- Counts the messages of each sender, which are numbered from 1 in each of two lanes. It often takes
-- one lane ahead of the other.
local function sink(seed)
  math.randomseed(seed)
  local counts = {}
  local function urgent(message) return message.lane == 2 end
  while true do
    local timeout = ({ 0, 1e-5, 1e-3 })[math.random(4)]
    local message, sender = process.receive(timeout, timeout and math.random(3) == 1 and urgent or nil)
    if message and message.stop then return counts end
    if message then
      local lanes = counts[sender] or { 0, 0 }
      check.equal(message.number, lanes[message.lane] + 1)
      counts[sender], lanes[message.lane] = lanes, message.number
    end
  end
end

-- Sends `total` messages to each sink, with every kind of pause between them.
local function source(seed, sinks, total)
  math.randomseed(seed)
  local numbers = { 0, 0 }
  local pauses = {
    function() process.sleep(0) end,
    function() process.sleep(1e-5) end,
    function() process.receive(1e-5) end,
    function() for _ = 1, 20000 do end end,
    function() string.gsub("x", "x", function() process.sleep(1e-6) end) end,
  }
  for _ = 1, total do
    local lane = math.random(2)
    numbers[lane] = numbers[lane] + 1
    for _, pid in ipairs(sinks) do
      assert(process.send(pid, { lane = lane, number = numbers[lane] }))
    end
    local pause = pauses[math.random(30)]
    if pause then pause() end
  end
end

-- Returns, for each of its sources, how many messages it was to send and whether it was killed.
local function driver(seed, sinks)
  math.randomseed(seed)
  local sources = {}
  for _ = 1, ROUNDS do
    local total = math.random(40)
    local pid = process.spawn(source, math.random(0), sinks, total)
    process.monitor(pid)
    if math.random(2) == 1 then process.join(pid, math.random() * 2e-4) end
    sources[pid] = { total = total, killed = math.random(3) == 1 and process.kill(pid) }
  end
  for _ = 1, ROUNDS do
    local message = process.receive()
    local record = sources[message.down]
    check.values(message.status, record.down)(record.killed and "killed" or "normal", nil)
    record.down = true
  end
  check.values(process.receive(0))(nil, "timeout")
  return sources
end

local sinks, drivers, sources = {}, {}, {}
for i = 1, SINKS do sinks[i] = process.spawn_link(sink, seed + i) end
for i = 1, DRIVERS do drivers[i] = process.spawn_link(driver, seed * 100 + i, sinks) end
for _, pid in ipairs(drivers) do
  for source, record in pairs(select(2, assert(process.join(pid)))) do sources[source] = record end
end

local killed, whole = 0, 0
for _, pid in ipairs(sinks) do
  process.send(pid, { stop = true })
  local _, counts = assert(process.join(pid))
  for source, record in pairs(sources) do
    local lanes = counts[source] or { 0, 0 }
    local count = lanes[1] + lanes[2]
    if record.killed then
      -- It went round the sinks in order, so each has what the first has, or one less.
      record.first = record.first or count
      assert(count <= record.total and count <= record.first and count >= record.first - 1)
      killed = killed + 1
    else
      check.equal(count, record.total)
      whole = whole + 1
    end
  end
end
check.equal(killed + whole, SINKS * DRIVERS * ROUNDS)
assert(killed > 0 and whole > 0)
