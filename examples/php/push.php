<?php declare(strict_types=1);

// REDIS_PORT=6379 php push.php emails write_content_log '{"content": "Hello"}'
// To follow the job with status.php, add the seconds for which to keep its result, such as 3600.
require __DIR__ . '/producer.php';

$redis = new Redis();
$redis->connect(getenv('REDIS_HOST') ?: '127.0.0.1', (int) (getenv('REDIS_PORT') ?: 6379));
$payload = json_decode($argv[3] ?? '{}', true, flags: JSON_THROW_ON_ERROR);
echo queue_push($redis, $argv[1], $argv[2], $payload, keepResult: (int) ($argv[4] ?? 0)), "\n";
