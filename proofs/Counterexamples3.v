(** Theorem 3 and the off-policy switch update, as printed, give biased samples. Here
    epsilon is 1/5. *)

From AbselVerify Require Export Small Theorem3.

Definition epsilon_greedy (best : bool) : law bool := [(best, frac 9 10); (negb best, frac 1 10)].
Definition pays {Y} (o : outcome Y) := fst o =? 1.

(** The state is (G, H). G' is a coin, H' = G xor the action, and the reward is H. *)
Definition one_time_pad := mdp_of
  (Dynamics (uniform two_bits) (fun '(g, h) a => coin (fun g' => (ind h, (g', xorb g a)))) never).

(** Both candidates are Markov. So (A) and (B), which fail here, are not necessary for that. *)
Example one_time_pad_markov :
  valid one_time_pad /\ markov one_time_pad nothing /\ markov one_time_pad (fun x => x) /\
  forecast one_time_pad nothing nothing (Start tt) false pays = frac 1 2.
Proof. split; [is_valid|]. do 2 (split; [uniform_over two_bits|]). equal. Qed.

(** The share of the samples at time 1, for the abstraction that keeps nothing, with reward 1. *)
Definition paying_share behave used :=
  Pr (samples one_time_pad nothing behave 1 used tt false) pays
  / uses one_time_pad nothing behave 1 used tt.

Lemma biased behave used : 0 < uses one_time_pad nothing behave 1 used tt ->
  paying_share behave used = frac 9 10 ->
  forall allowed table, is_table one_time_pad nothing nothing allowed table ->
  ~ unbiased one_time_pad nothing table behave 1 used tt false.
Proof.
  intros Hused%positive_nonzero Hshare allowed table Ht Hunbiased.
  destruct (Ht (Start tt) false) as [_ Hlaw]; [apply is_positive_sound; computes|].
  destruct one_time_pad_markov as (_ & _ & _ & Hhalf). rewrite Hlaw in Hhalf.
  unfold paying_share in Hshare. cbn [now] in Hhalf.
  rewrite Hunbiased, Hhalf, Qcmult_comm, Qcdiv_mult_l in Hshare by easy. discriminate Hshare.
Qed.

(** Condition 2: the agent sees (G, H), is greedy for 1 - G, and uses only exploratory actions. *)
Example counterexample_3a allowed table : is_table one_time_pad nothing nothing allowed table ->
  ~ unbiased one_time_pad nothing table
      (fun _ x => epsilon_greedy (negb (fst x))) 1 (fun _ _ => frac 1 10) tt false.
Proof. apply biased; [apply is_positive_sound; computes | equal]. Qed.

(** Condition 1: it sees (G, H) at time 0, and nothing at time 1, when it updates "nothing". *)
Example counterexample_3b allowed table : is_table one_time_pad nothing nothing allowed table ->
  ~ unbiased one_time_pad nothing table
      (fun p x => epsilon_greedy (match p with [] => negb (fst x) | _ => false end)) 1
      (fun _ _ => frac 9 10) tt false.
Proof. apply biased; [apply is_positive_sound; computes | equal]. Qed.

(** Table 1: the reward of the second arm in (X1, X2). The first arm pays 0. *)
Definition second_arm (x : bool * bool) : Qc :=
  match x with
  | (true, true) => frac 4 1 | (true, false) => frac 2 1
  | (false, true) => frac (-2) 1 | (false, false) => frac (-4) 1
  end.

(** With X1 selected, reading "exploratory" as "not the greedy action" accepts the second arm only
    when X1 is false. At X2 = true that gives -2 where the value is 1. *)
Example counterexample_not_greedy :
  let at_true := coin (fun x1 => (x1, true)) in
  E at_true second_arm = 1 /\
  switch_estimate at_true (fun x => if fst x then 0 else frac 1 10) second_arm = frac (-2) 1.
Proof. split; equal. Qed.

(** Choosing the candidate just in time lets the choice see the whole state. At X2 = true, X2 is
    chosen only where its value, 1, tops the best that X1 promises. That gives -2 as well. *)
Example counterexample_just_in_time :
  let at_true := coin (fun x1 => (x1, true)) in
  let by_x1 (x : bool * bool) := E (coin (pair (fst x))) second_arm in
  switch_estimate at_true (fun x => ind (is_positive (E at_true second_arm - by_x1 x))) second_arm
  = frac (-2) 1.
Proof. equal. Qed.

(** Eq. 12 with the subset rule. The arms pay (0, -4) at X = 0 and (1, 2) at X = 1. "Nothing" is
    selected and prefers the first arm. {X} is updated when the arm pulled is its greedy one, X. *)
Example counterexample_subset_rule :
  let reward (x arm : bool) :=
    if x then (if arm then frac 2 1 else 1) else (if arm then frac (-4) 1 else 0) in
  E (uniform bit) (fun x => reward x true) < E (uniform bit) (fun x => reward x false) /\
  E (uniform bit) (fun x => reward x x) = 1 /\
  switch_estimate (uniform bit) (fun x => Pr (epsilon_greedy false) (same x)) (fun x => reward x x)
  = frac 1 5.
Proof. split; [computes|]. split; equal. Qed.

(** Eq. 12 with random tie-breaking. The arms pay (0, 0) at X = 0 and (1, 0) at X = 1. {X} is
    selected, and any best arm is accepted: both at X = 0, and the first at X = 1. *)
Example counterexample_ties :
  E (uniform bit) ind = frac 1 2 /\
  switch_estimate (uniform bit) (fun x => if x then Pr (epsilon_greedy false) negb else 1) ind
  = frac 9 19.
Proof. split; equal. Qed.
