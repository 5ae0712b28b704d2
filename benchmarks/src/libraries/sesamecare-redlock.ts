import { Redlock } from '@sesamecare-oss/redlock';
import { redlockFamily } from '../redlock-family.js';

export default redlockFamily('@sesamecare-oss/redlock', Redlock);
