<?php declare(strict_types=1);

// A worker as the PHP queue's documentation describes it, with the handlers of jobs.py:
//     php worker.php PORT PREFIX QUEUE RETRY_DELAY
[, $port, $prefix, $queue, $retryDelay] = $argv;
$redis = new Redis();
$redis->connect('127.0.0.1', (int) $port);
$key = fn (string $kind): string => "{$prefix}queue:$queue:$kind";

while (true) {
    if (!$data = $redis->brpoplpush($key('pending'), $key('processing'), 1)) {
        continue;
    }
    $job = json_decode($data, true, flags: JSON_THROW_ON_ERROR);
    file_put_contents('php_runs.jsonl', json_encode($job) . "\n", FILE_APPEND);
    while ($job['job'] === 'hold' && !file_exists('gate')) {
        usleep(20_000);
    }
    $redis->multi()->lRem($key('processing'), $data, 1);
    if ($job['job'] !== 'fail') {
        $redis->incr($key('metrics:processed_total'));
    } elseif (++$job['attempts'] >= $job['max_attempts']) {
        $redis->lPush($key('failed'), json_encode($job))->incr($key('metrics:failed_total'));
    } elseif ($retryDelay > 0) {
        $redis->zAdd($key('delayed'), time() + $retryDelay, json_encode($job));
    } else {
        $redis->lPush($key('pending'), json_encode($job));
    }
    $redis->exec();
}
