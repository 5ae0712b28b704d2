import assert from 'node:assert/strict';
import { waitFor } from '../wait-for.js';
import type { Case, Trial } from './trial.js';

async function publish(trial: Trial, channel: string, message: string, command = 'PUBLISH'): Promise<void> {
  await (await trial.deployment.primaryOf(channel)).command(command, channel, message);
}

export const subscriberCases: Case[] = [
  {
    name: 'a subscriber hears its channels, unprefixed, until it leaves them',
    async run(trial) {
      const { subscriber, heard } = trial.listen();
      const [first, second] = [trial.key('{c}é*'), trial.key('{c}second')];
      await Promise.all([subscriber.subscribe(first, false), subscriber.subscribe(second, true)]);
      await publish(trial, first, '鍵');
      await waitFor(() => heard.length > 0);
      await subscriber.unsubscribe(first, false);
      await publish(trial, first, 'late');
      await publish(trial, second, 'last');
      await waitFor(() => heard.length > 1);
      assert.deepEqual(heard, [`${first} 鍵`, `${second} last`]);
    },
  },
  {
    name: 'of overlapping subscribes and unsubscribes, the last one counts',
    async run(trial) {
      const { subscriber, heard } = trial.listen();
      const [kept, left] = [trial.key('{c}kept'), trial.key('{c}left')];
      for (let round = 0; round < 2; round++) {
        await Promise.all([
          subscriber.subscribe(kept, true),
          subscriber.subscribe(left, true),
          subscriber.unsubscribe(kept, true),
          subscriber.unsubscribe(left, true),
          subscriber.subscribe(kept, true),
        ]);
      }
      await publish(trial, left, 'no');
      await publish(trial, kept, 'yes');
      await waitFor(() => heard.length > 0);
      assert.deepEqual(heard, [`${kept} yes`]);
    },
  },
  {
    name: 'a subscriber whose connection is killed resubscribes and says so',
    async run(trial) {
      const listening = trial.listen();
      await listening.subscriber.subscribe(trial.key(), false);
      assert.equal(listening.resubscriptions, 0);
      for (let kills = 1; kills <= 2; kills++) {
        await trial.onEveryServer('CLIENT', 'KILL', 'USER', trial.user, 'TYPE', 'pubsub');
        await waitFor(() => listening.resubscriptions >= kills);
        await publish(trial, trial.key(), 'again');
        await waitFor(() => listening.heard.length === kills);
      }
    },
  },
  {
    name: 'a forbidden channel is refused, and the others keep working',
    async run(trial) {
      await trial.onEveryServer('ACL', 'SETUSER', trial.user, 'resetchannels', `&${trial.key('open')}`);
      const { subscriber, heard } = trial.listen();
      await subscriber.subscribe(trial.key('open'), false);
      await assert.rejects(subscriber.subscribe(trial.key('shut'), true), { message: /^NOPERM/ });
      await publish(trial, trial.key('open'), 'still');
      await waitFor(() => heard.length === 1);
    },
  },
  {
    name: 'a sharded channel is heard before and after its slot moves, where the server has SPUBLISH',
    topologies: ['cluster'],
    async run(trial) {
      const { subscriber, heard } = trial.listen();
      const channel = trial.key('sharded');
      await subscriber.subscribe(channel, true);
      const source = await trial.deployment.primaryOf(channel);
      const [known] = (await source.command('COMMAND', 'INFO', 'SPUBLISH')) as unknown[];
      const command = known ? 'SPUBLISH' : 'PUBLISH';
      await publish(trial, channel, 'before', command);
      await waitFor(() => heard.includes(`${channel} before`));

      const others = await Promise.all([0, 8000, 16000].map((slot) => trial.cluster.primaryOf(slot)));
      const target = others.find((server) => server !== source) ?? source;
      await trial.cluster.moveSlot(await trial.cluster.slotOf(channel), target);
      await waitFor(async () => {
        await publish(trial, channel, 'after', command);
        return heard.includes(`${channel} after`);
      });
    },
  },
];
