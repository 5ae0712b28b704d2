import { ioredisAdapter } from '@redlatch/ioredis';
import { connect } from '../library.js';
import { redlatchThrough } from '../redlatch-locker.js';

export default redlatchThrough(async (job) => (await connect(job)).map((client) => ioredisAdapter(client)));
