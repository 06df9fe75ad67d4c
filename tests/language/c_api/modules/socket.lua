local socket, mime, ltn12 = require "socket", require "mime", require "ltn12"

local server = assert(socket.bind("127.0.0.1", 0))
local client = assert(socket.connect("127.0.0.1", (select(2, server:getsockname()))))
local peer = assert(server:accept())
print(client:send("a line\r\n" .. ("x"):rep(20000)))
print(#socket.select({ peer }, nil, 10), peer:receive(), #peer:receive(20000))
peer:settimeout(0)
print(peer:receive())
print(pcall(server.send, server, "not a client"))
client:close()
peer:settimeout(10)
print(peer:receive())
print(tostring(peer):match "^[^:]*", peer:close(), server:close())

local receiver, sender = socket.udp4(), socket.udp4()
assert(receiver:setsockname("127.0.0.1", 0))
receiver:settimeout(10)
print(sender:sendto("datagram", "127.0.0.1", (select(2, receiver:getsockname()))), receiver:receive())

-- `protect` has a continuation, so its body may yield.
local guarded = coroutine.wrap(socket.protect(function()
  socket.try(nil, coroutine.yield "yielded")
end))
print(guarded())
print(guarded "reason")

local pieces = {}
local filter = ltn12.filter.chain(mime.encode "base64", mime.wrap(40))
ltn12.pump.all(ltn12.source.chain(ltn12.source.string(("text "):rep(600)), filter), (ltn12.sink.table(pieces)))
print(table.concat(pieces))
print "done"
