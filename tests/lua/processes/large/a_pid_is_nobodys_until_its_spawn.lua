-- A process that guesses the next pid finds none, or a whole process: never one that is half made.
local check, process = require "check", require "process"

local COUNT = 3000

local function chase(tie, first)
  for pid = first, first + COUNT - 1 do
    while true do
      local is_there, problem = pcall(tie, pid, 0)
      if is_there then break end
      assert(problem:find("no process ever had pid"), problem)
    end
  end
  for down in function() return process.receive(0) end do check.equal(down.status, "normal") end
  return "done"
end

local first = 3
for _, tie in ipairs { process.link, process.monitor, process.join } do
  local chaser = process.spawn(chase, tie, first)
  for _ = 1, COUNT do process.spawn(os.time) end
  check.values(process.join(chaser))(true, "done")
  first = first + COUNT + 1
end
