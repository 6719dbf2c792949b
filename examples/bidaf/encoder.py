"""Runs BiDAF's context encoder, a bidirectional LSTM, once.

usage: python encoder.py cudnn|plain
"""

import sys

import tensorflow as tf

lstm = tf.keras.layers.CuDNNLSTM if sys.argv[1] == "cudnn" else tf.keras.layers.LSTM
context = tf.keras.layers.Bidirectional(lstm(100, return_sequences=True))(tf.random.normal([4, 30, 200]))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print("encoded to", session.run(context).shape)
