-- A value that cannot be copied is an error that gives its path, and nothing is delivered.
local check, process = require "check", require "process"

local thread, file = coroutine.create(print), io.tmpfile()
local function refused(value, text)
  check.raises(text, process.send, 1, value)
  check.values(process.receive(0))(nil, "timeout")
end

refused(thread, "cannot copy a coroutine to another process, at message;")
refused({ jobs = { {}, { log = file } } }, "a userdata to another process, at message.jobs[2].log;")
refused({ ["two words"] = { [1.5] = { [true] = thread } } }, 'message["two words"][1.5][true];')
refused({ [thread] = 1 }, "at message<key>;")
refused({ setmetatable({}, { __index = file }) }, "at message[1]<metatable>.__index;")
refused({ run = function() return check, thread end }, "at message.run<upvalue 'thread'>;")
refused({ next = ("a"):gmatch("a") }, "a native function that no module exports")

local chain = { thread }
for _ = 1, 100 do chain = { next = chain } end
refused(chain, ".next<77 more steps>.next")

check.raises("at function<upvalue 'file'>;", process.spawn, function() return file end)
check.raises("at arguments[2].file;", process.spawn, print, 1, { file = file })
check.raises("at reason;", process.kill, 1, thread)

local ok, message = process.join(process.spawn(function() return 1, { coroutine.create(print) } end))
check.equal(ok, false)
check.contains(message, "at results[2][1];")
