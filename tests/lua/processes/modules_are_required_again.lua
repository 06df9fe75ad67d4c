-- A module travels by name, and may wait while it loads.
local check, process = require "check", require "process"

local function write(name, source)
  assert(io.open(name, "w")):write(source):close()
end
write("counter.lua", [[
  local process = require "process"
  process.sleep(0.001)
  return { loaded_by = process.self() }
]])
write("fussy.lua", [[ assert(require("process").self() == 1, "only for the first") return {} ]])
package.path = "./?.lua;" .. package.path
local counter, fussy = require "counter", require "fussy"

local pid = process.spawn(function() return counter.loaded_by end)
check.values(process.join(pid))(true, pid)

pid = process.spawn(function() return process.receive().module.loaded_by end)
process.send(pid, { module = counter })
check.values(process.join(pid))(true, pid)

-- Every name that a module has is required, and one that no searcher knows is an alias there too.
write("core.lua", [[ return {} ]])
write("wrapper.lua", [[ local core = require "core" core.wrapped = true return core ]])
local wrapper = require "wrapper"
package.loaded.alias = wrapper
check.values(process.join(process.spawn(function()
  return wrapper.wrapped, package.loaded.alias == wrapper
end)))(true, true, true)

-- Results too.
package.loaded.counter = nil
local _, module = process.join(process.spawn(function() return (require "counter") end))
check.values(module, module.loaded_by)(package.loaded.counter, 1)

-- A module may receive while it loads, and does not see the messages that wait for it.
write("asking.lua", [[
  local process = require "process"
  loads = (loads or 0) + 1
  if process.self() == 1 then return {} end
  process.send(1, "asking")
  return { answer = process.receive() }
]])
local asking = require "asking"
for _, is_required in ipairs { false, true } do
  pid = process.spawn(function()
    process.receive()
    if is_required then require "asking" end
    return process.receive().answer, process.receive()[1] == require "asking", loads
  end)
  for _, message in ipairs { "go", asking, { asking } } do process.send(pid, message) end
  check.equal(process.receive(), "asking")
  process.send(pid, 42)
  check.values(process.join(pid))(true, 42, true, 1)
end

-- A message whose module fails is an error in its place, and does not block those behind it.
pid = process.spawn(function()
  check.raises("a message from process 1 needs a module that fails to load", process.receive)
  return (process.receive())
end)
process.send(pid, fussy)
process.send(pid, "next")
check.values(process.join(pid))(true, "next")

local ok, message = process.join(process.spawn(function() return fussy end))
check.equal(ok, false)
check.contains(message, "only for the first")
