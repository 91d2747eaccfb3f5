-- What the caller asks for. RedisConnection.run sends it as JSON, with any bodies from ARGV[3] on.

local request = cjson.decode(ARGV[2])

export(request)
