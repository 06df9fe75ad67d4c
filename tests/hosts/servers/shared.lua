-- HAProxy's state that all threads share.

local route = require "app"

core.register_service("shared", "http", function(applet)
  if applet.path == "/nap" then core.msleep(1) end
  local body = applet.path == "/nap" and "rested" or route(applet.path)
  applet:set_status(200)
  applet:add_header("content-length", #body)
  applet:start_response()
  applet:send(body)
end)
