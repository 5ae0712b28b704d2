import { GROUPS, type Scenario } from '../scenario.js';
import { kinds } from './kinds.js';
import { scale } from './scale.js';
import { targets } from './targets.js';
import { variants } from './variants.js';

const byGroup = { targets, variants, kinds, scale };

export const SCENARIOS: Scenario[] = GROUPS.flatMap((group) =>
  byGroup[group].map((scenario) => ({ ...scenario, group })),
);
