-- Processes that block in the operating system leave the workers to the others.
local check, process = require "check", require "process"

-- Each blocks until the main process, which needs a worker for that, has written to its pipe.
local blocked = {}
for i = 1, 6 do
  assert(os.execute("mkfifo pipe" .. i))
  blocked[i] = process.spawn(function()
    process.send(1, i)
    return io.open("pipe" .. i):read("a")
  end)
end
for _ in ipairs(blocked) do process.receive() end
process.sleep(0.02)
check.values(process.join(process.spawn(math.abs, -1)))(true, 1)
for i = 1, 5 do
  io.open("pipe" .. i, "w"):write("text ", i):close()
  check.values(process.join(blocked[i]))(true, "text " .. i)
end

-- A blocked process can be killed, and does not keep the program from ending.
process.monitor(blocked[6])
process.kill(blocked[6])
check.values(process.join(blocked[6]))(false, "killed")
check.equal(process.receive().down, blocked[6])

-- Starting a command flushes the caller's files, and must not wait for those that are being read.
local reader = process.spawn(function() return io.popen("cat pipe1"):read("a") end)
process.sleep(0.02)
io.popen("echo text > pipe1"):close()
check.values(process.join(reader))(true, "text\n")

-- Nor for one that is being written, and neither must the end of the program.
process.spawn(function()
  local unread = io.open("pipe2", "r+")
  process.send(1, "writing")
  unread:write(("x"):rep(100000):byte(1, -1))
end)
process.receive()
process.sleep(0.05)
local _ <close> = io.open("own", "w"):write("flushed")
check.equal(io.popen("cat own"):read("a"), "flushed")
