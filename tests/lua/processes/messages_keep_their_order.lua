-- Messages arrive once, in order for each sender, with the sender's pid.
local check, process = require "check", require "process"

local main, senders, count = process.self(), 5, 300
check.equal(main, 1)
local expected = {}
for _ = 1, senders do
  expected[process.spawn(function()
    for i = 1, count do process.send(main, i) end
  end)] = 1
end
for _ = 1, senders * count do
  local value, sender = process.receive()
  check.equal(value, expected[sender])
  expected[sender] = value + 1
end
check.values(process.receive(0))(nil, "timeout")
check.values(process.receive(0.002))(nil, "timeout")

check.equal(process.send(main, false), true)
check.values(process.receive(math.huge))(false, main)

local gone = process.spawn(function() end)
process.join(gone)
for _, nobody in ipairs { gone, 123456789, 0, -1, "nobody" } do
  check.equal(process.send(nobody, "hello"), false)
end

check.raises("a message cannot be nil", process.send, main)
check.raises("pid or name expected, got table", process.send, {}, 1)
check.raises("no integer representation", process.send, 1.5, 1)
check.raises("function expected", process.spawn, "print")
check.raises("function expected", process.receive, 0, "match")
for _, seconds in ipairs { -1, 0 / 0 } do
  check.raises("must be 0 or more", process.receive, seconds)
  check.raises("must be 0 or more", process.sleep, seconds)
end
