import Redlock from 'redlock4';
import { redlockFamily } from '../redlock-family.js';

export default redlockFamily('redlock4', Redlock);
