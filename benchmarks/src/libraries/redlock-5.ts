import Redlock from 'redlock';
import { redlockFamily } from '../redlock-family.js';

export default redlockFamily('redlock', Redlock);
