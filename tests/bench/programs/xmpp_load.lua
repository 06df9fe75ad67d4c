-- Clients that chat through an XMPP server on loopback: xmpp_load.lua PORT CLIENTS ROUNDS.
-- In each round, every client sends a few messages and a ping, and reads all that it is sent.

local socket = require "socket"

local port, count, rounds = tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3])

local MESSAGES = 4
local STREAM = "<stream:stream to='localhost' version='1.0' xmlns='jabber:client' "
  .. "xmlns:stream='http://etherx.jabber.org/streams'>"
local MESSAGE = "<message to='%s' type='chat' id='m%d'><body>Round %d: shall we meet at noon?</body>"
  .. "<active xmlns='http://jabber.org/protocol/chatstates'/></message>"
local PING = "<iq type='get' id='p%d' to='localhost'><ping xmlns='urn:xmpp:ping'/></iq>"

-- Reads until `pattern` has come `times` times, and returns all that was read.
local function await(client, pattern, times)
  local text = ""
  while select(2, text:gsub(pattern, "")) < times do
    assert(#socket.select({ client }, nil, 60) == 1, "the server does not answer")
    local data, problem, partial = client:receive(1 << 16)
    assert(problem ~= "closed", "the server has closed the stream")
    text = text .. (data or partial)
  end
  return text
end

local function ask(client, request, answer)
  assert(client:send(request))
  return await(client, answer, 1)
end

local clients, addresses = {}, {}
for i = 1, count do
  local client = assert(socket.connect("127.0.0.1", port))
  client:settimeout(0)
  ask(client, STREAM, "</stream:features>")
  ask(client, "<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='ANONYMOUS'/>", "<success")
  ask(client, STREAM, "</stream:features>")
  local bind = "<iq type='set' id='b'><bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/></iq>"
  clients[i], addresses[i] = client, ask(client, bind, "</iq>"):match("<jid>(.-)</jid>")
  ask(client, "<presence/>", "<presence")
end

for round = 1, rounds do
  for i, client in ipairs(clients) do
    local message = MESSAGE:format(addresses[(i + round) % count + 1], round, round)
    assert(client:send(message:rep(MESSAGES) .. PING:format(round)))
  end
  for _, client in ipairs(clients) do await(client, "id='[mp]%d+'", MESSAGES + 1) end
end
