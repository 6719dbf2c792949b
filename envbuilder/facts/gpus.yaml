# Source: NVIDIA's "CUDA GPU Compute Capability" and "Legacy CUDA GPUs" lists.
# `since` and `until` are the first and last CUDA that compile for the architecture, and `last_driver` the last
# driver branch that supports it. Product names omit the brand, and the
# words that never change the architecture (Ti, Super, Laptop, memory size, bus).
sm_30:
  family: Kepler
  since: "4.2"
  until: "10.2"
  last_driver: "470"
  products: [GTX 650, GTX 660, GTX 670, GTX 680, GTX 690, GTX 760, GTX 770, K10, Quadro K2000, Quadro K4000,
    Quadro K4200, Quadro K5000, GRID K520]
sm_32: {family: Kepler, since: "6.0", until: "10.2", products: [Jetson TK1]}
sm_35:
  family: Kepler
  since: "5.0"
  until: "11.8"
  last_driver: "470"
  products: [GT 710, GTX 780, GTX Titan, GTX Titan Black, GTX Titan Z, Quadro K5200, Quadro K6000, 920M,
    K20, K20c, K20m, K20X, K20Xm, K40, K40c, K40m]
sm_37: {family: Kepler, since: "6.5", until: "11.8", last_driver: "470", products: [K80]}
sm_50:
  family: Maxwell
  since: "6.0"
  until: "12.9"
  last_driver: "580"
  products: [GTX 745, GTX 750, GTX 850M, GTX 950M, GTX 960M, 830M, 840M, 930M, 930MX, 940M, 940MX, MX110, MX130,
    Quadro K620, Quadro K1200, Quadro K2200, Quadro M1000M, Quadro M1200, Quadro M2000M, M10]
sm_52:
  family: Maxwell
  since: "7.0"
  until: "12.9"
  last_driver: "580"
  products: [GTX 950, GTX 960, GTX 970, GTX 980, GTX 965M, GTX 970M, GTX 980M, GTX Titan X, Quadro M2000,
    Quadro M2200, Quadro M4000, Quadro M5000, Quadro M6000, M4, M6, M40, M60]
sm_53: {family: Maxwell, since: "7.5", until: "12.9", products: [Jetson Nano, Jetson TX1]}
sm_60: {family: Pascal, since: "8.0", until: "12.9", last_driver: "580", products: [P100, Quadro GP100]}
sm_61:
  family: Pascal
  since: "8.0"
  until: "12.9"
  last_driver: "580"
  products: [GT 1030, GTX 1050, GTX 1060, GTX 1070, GTX 1080, MX150, MX230, MX250, MX330, MX350, Titan X Pascal,
    Titan Xp, Quadro P400, Quadro P520, Quadro P600, Quadro P620, Quadro P1000, Quadro P2000, Quadro P2200,
    Quadro P3200, Quadro P4000, Quadro P5000, Quadro P6000, P4, P6, P40, P102-100, P104-100, P106-100]
sm_62: {family: Pascal, since: "8.0", until: "12.9", products: [Jetson TX2]}
sm_70: {family: Volta, since: "9.0", until: "12.9", last_driver: "580", products: [V100, V100S, Titan V, Quadro GV100]}
sm_72: {family: Volta, since: "9.1", until: "12.9", products: [Jetson AGX Xavier, Jetson Xavier NX]}
sm_75:
  family: Turing
  since: "10.0"
  products: [GTX 1630, GTX 1650, GTX 1660, MX450, MX550, RTX 2060, RTX 2070, RTX 2080, Titan RTX,
    Quadro RTX 3000, Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000, T400, T500, T550,
    T600, T1000, T1200, T2000, T4, T4G]
sm_80: {family: Ampere, since: "11.0", products: [A30, A100, A800]}
sm_86:
  family: Ampere
  since: "11.1"
  products: [MX570, RTX 2050, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, RTX A400, RTX A500, RTX A1000,
    RTX A2000, RTX A3000, RTX A4000, RTX A4500, RTX A5000, RTX A5500, RTX A6000, A2, A10, A10G, A16, A40]
sm_87: {family: Ampere, since: "11.4", products: [Jetson AGX Orin, Jetson Orin NX, Jetson Orin Nano]}
sm_88: {family: Ampere, since: "13.0", products: []}
sm_89:
  family: Ada
  since: "11.8"
  products: [RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, RTX 500 Ada, RTX 1000 Ada, RTX 2000 Ada,
    RTX 3000 Ada, RTX 3500 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 5880 Ada, RTX 6000 Ada,
    L2, L4, L20, L40, L40S]
sm_90: {family: Hopper, since: "11.8", products: [H20, H100, H200, H800, GH200]}
sm_100: {family: Blackwell, since: "12.8", products: [B100, B200, GB200]}
sm_103: {family: Blackwell, since: "12.9", products: [B300, GB300]}
# Source: `nvcc --list-gpu-code` lists it in 13.4 and not in 13.3.
sm_107: {family: Rubin, since: "13.4", products: []}
sm_110: {family: Blackwell, since: "13.0", products: [Jetson Thor, Jetson T4000, Jetson T5000]}
sm_120:
  family: Blackwell
  since: "12.8"
  products: [RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX PRO 500 Blackwell, RTX PRO 1000 Blackwell,
    RTX PRO 2000 Blackwell, RTX PRO 3000 Blackwell, RTX PRO 4000 Blackwell, RTX PRO 4500 Blackwell,
    RTX PRO 5000 Blackwell, RTX PRO 6000 Blackwell]
sm_121: {family: Blackwell, since: "12.9", products: [GB10, DGX Spark]}
