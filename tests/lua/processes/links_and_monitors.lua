-- What the end of a process does to those tied to it.
local check, process = require "check", require "process"

local function obey() return process.receive()() end
local function crash() error({ code = 7 }) end
local function down(pid)
  local message, sender = process.receive()
  check.values(message.down, sender)(pid, pid)
  return message.status, message.reason, message.traceback
end
local function watched(body, ...)
  local pid = process.spawn(body or obey, ...)
  process.monitor(pid)
  return pid
end

local pid = watched()
process.send(pid, function() process.send(1, "last words") end)
check.equal(process.receive(), "last words")
check.values(down(pid))("normal", "normal", nil)

pid = watched()
process.send(pid, crash)
local status, reason, traceback = down(pid)
check.values(status, reason.code)("error", 7)
check.contains(traceback, "links_and_monitors.lua:5: in ")
check.equal(select(2, process.join(pid)).code, 7)

-- A monitor that comes late gets the same message.
check.equal(process.monitor(pid), false)
check.equal(down(pid), "error")

pid = watched()
check.values(process.kill(pid, "bored"), process.kill(pid), process.send(pid, 1))(true, false, false)
check.values(down(pid))("killed", "bored", nil)

pid = watched()
check.values(process.demonitor(pid), process.demonitor(pid))(true, false)
process.kill(pid)
check.values(process.join(pid))(false, "killed")
check.values(process.receive(0))(nil, "timeout")

-- An abnormal end spreads along links, in both directions, with its reason.
local function chain(length)
  if length > 1 then process.spawn_link(chain, length - 1) else process.send(1, "built") end
  obey()
end
for _, victim in ipairs { "first", "last" } do
  local first = watched(chain, 5)
  local _, last = process.receive()
  process.send(victim == "first" and first or last, crash)
  status, reason = down(first)
  check.values(status, reason.code)(victim == "first" and "error" or "killed", 7)
  check.equal(select(2, process.join(last)).code, 7)
end

-- A normal end does not, nor does any end after an unlink.
check.values(process.join(process.spawn_link(function() end)))(true)
pid = process.spawn_link(obey)
check.values(process.unlink(pid), process.unlink(pid))(true, false)
process.kill(pid)
process.join(pid)

-- A link to a process that has already failed acts at once, and pcall cannot stop a kill.
check.values(down(watched(function() pcall(process.link, pid) end)))("killed", "killed", nil)
check.values(down(watched(function() pcall(process.kill, process.self(), 5) end)))("killed", 5, nil)

for _, action in ipairs { process.link, process.monitor, process.join } do
  check.raises("no process ever had pid 99999", action, 99999)
  check.raises("no process is registered as 'nobody'", action, "nobody")
end
check.raises("cannot wait for its own end", process.join, 1)
