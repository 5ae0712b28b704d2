import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { waitFor } from '../wait-for.js';
import { INCREMENT, READ, script, type Case } from './trial.js';

export const scriptCases: Case[] = [
  {
    name: 'run prefixes every key and passes text through unchanged',
    async run({ adapter }) {
      const keys = Array.from({ length: 130 }, (_, index) => `{tag}é ${index}`);
      const args = Array.from({ length: 400 }, (_, index) => ['', '007', '鍵\r\n🔒', `$${index}`]).flat();
      const echo = script("return table.concat(KEYS, '|') .. '#' .. table.concat(ARGV, '|')", keys, args);
      const expected = `${keys.map((key) => adapter.keyPrefix + key).join('|')}#${args.join('|')}`;
      assert.equal(await adapter.run(echo), expected);
      assert.equal(await adapter.run(echo), expected, 'the call must be left as it was');
    },
  },
  {
    name: "run rejects with the server's own words, NOSCRIPT included",
    async run(trial) {
      const call = script(`return '${trial.user}'`, [trial.key()]);
      const sha = createHash('sha1').update(call.script).digest('hex');
      const cached = { ...call, command: 'EVALSHA', script: sha } as const;
      await assert.rejects(trial.adapter.run(cached), { message: /^NOSCRIPT/ });
      await trial.adapter.run(call);
      assert.equal(await trial.adapter.run(cached), trial.user);
      await assert.rejects(trial.adapter.run(script("return redis.error_reply('MINE no')", call.keys)), {
        message: 'MINE no',
      });
    },
  },
  {
    name: 'scan finds the matching keys on every primary, without the prefix',
    async run(trial) {
      const keys = Array.from({ length: 2500 }, (_, index) => trial.key(`scan:{${index % 20}}${index}`));
      const write = "for _, key in ipairs(KEYS) do redis.call('SET', key, 1) end return 'ok'";
      for (let tag = 0; tag < 20; tag++) {
        const sameSlot = keys.filter((key) => key.includes(`{${tag}}`));
        await trial.adapter.run(script(write, sameSlot));
      }
      await trial.adapter.run(script(write, [trial.key('unrelated')]));
      const found = new Set<string>();
      for await (const page of trial.adapter.scan(trial.key('scan:*')))
        for (const key of page) found.add(key);
      assert.deepEqual([...found].sort(), keys.sort());
    },
  },
  {
    name: 'keys with odd braces reach their primary',
    topologies: ['cluster'],
    async run(trial) {
      const confirmer = trial.confirmer();
      for (const name of ['{}{a}', '{}{b}', '{}{c}', '{}}', '}{', '{{x}}', '{}{🔒}']) {
        const call = script(INCREMENT, [trial.key(name)]);
        assert.equal(await trial.adapter.run(call), '1');
        assert.equal((await confirmer.run(call, 0, 5000)).reply, '2');
      }
    },
  },
  {
    name: 'run and the confirmer follow a slot while it migrates and after',
    topologies: ['cluster'],
    async run(trial) {
      const { adapter, cluster } = trial;
      const confirmer = trial.confirmer();
      const [old, young] = [trial.key('{moving}old'), trial.key('{moving}young')];
      const confirmed = async (key: string) => (await confirmer.run(script(INCREMENT, [key]), 1, 5000)).reply;
      assert.equal(await confirmed(old), '1');
      const target = await trial.primaryOf(await trial.keyElsewhere(old));
      await cluster.moveSlot(await cluster.slotOf(adapter.keyPrefix + old), target, {
        async during() {
          assert.equal(await confirmed(old), '2');
          assert.equal(await adapter.run(script(INCREMENT, [young])), '1');
          await waitFor(() => confirmed(young));
        },
      });
      assert.equal(await adapter.run(script(READ, [young])), '2');
      await waitFor(() => confirmed(old));
      assert.equal(await adapter.run(script(READ, [old])), '3');
    },
  },
];
