-- HAProxy's state for each thread.

local route = require "app"

core.register_service("per_thread", "http", function(applet)
  local body = route(applet.path)
  applet:set_status(200)
  applet:add_header("content-length", #body)
  applet:start_response()
  applet:send(body)
end)
