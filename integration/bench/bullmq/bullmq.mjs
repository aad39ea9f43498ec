// BullMQ's side of the benchmark. bullmq.go passes a request as JSON and reads the lines printed.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';

const request = JSON.parse(process.argv[2]);
const [host, port] = request.addr.split(':');
const connection = { host, port: Number(port) };
const micros = () => Math.round((performance.timeOrigin + performance.now()) * 1000);

async function send(load) {
  const queue = new Queue('bench', { connection });
  await queue.waitUntilReady();
  const due = (i) => load.firstDue + i * load.step;
  const job = (i) => {
    const opts = { removeOnComplete: true };
    if (load.cancel) opts.jobId = `order-${i}`;
    if (load.firstDue) {
      opts.timestamp = Date.now();
      opts.delay = Math.max(due(i) - opts.timestamp, 0);
    }
    return { name: 'bench', data: `${i} `.padEnd(100, 'x'), opts };
  };

  let next = 0;
  const caller = async () => {
    while (next < load.count) {
      const from = next;
      next += load.batch;
      const early = load.lead ? due(from) - load.lead - Date.now() : 0;
      if (early > 0) await sleep(early);
      const jobs = Array.from({ length: Math.min(load.batch, load.count - from) }, (_, i) => job(from + i));
      await (load.batch === 1 ? queue.add(jobs[0].name, jobs[0].data, jobs[0].opts) : queue.addBulk(jobs));
      if (load.cancel && (await queue.remove(jobs[0].opts.jobId)) !== 1) throw new Error('a cancel missed');
    }
  };
  const start = micros();
  await Promise.all(Array.from({ length: load.callers }, caller));
  const result = { micros: micros() - start };
  await queue.close();
  return result;
}

async function consume({ handlers, count }) {
  const calls = [];
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const handle = async (job) => {
    if (count === 0) {
      console.log('running');
      await new Promise(() => {}); // This is the victim of the crash scenario.
    }
    if (calls.push({ message: parseInt(job.data, 10), at: micros() }) === count) finish();
  };
  const worker = new Worker('bench', handle, { connection, concurrency: handlers });
  await worker.waitUntilReady();
  console.log('started');
  await finished;
  await worker.close();
  return { calls };
}

console.log(JSON.stringify(await (request.send ? send(request.send) : consume(request))));
