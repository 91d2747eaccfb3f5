<?php declare(strict_types=1);

// Prints the state of a job or a batch:
//     REDIS_PORT=6379 php status.php ID
require __DIR__ . '/producer.php';

$redis = new Redis();
$redis->connect(getenv('REDIS_HOST') ?: '127.0.0.1', (int) (getenv('REDIS_PORT') ?: 6379));
echo json_encode(queue_status($redis, $argv[1]), JSON_PRETTY_PRINT | JSON_UNESCAPED_UNICODE), "\n";
